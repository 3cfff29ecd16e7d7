"""Holdover's client ID metadata document. Its address is the client ID, so none is registered."""

from typing import Any

from holdover.config import Config

CLIENT_NAME = "Holdover"
DOCUMENT_PATH = "/oauth-client.json"
# Each authorization server gets an address of its own, so that none can pose as another.
CALLBACK_PATH = "/consent/callback/{issuer_hash}"
# The document lists one callback for all authorization servers, under the name that MCP's client
# expects. The client uses it only with servers that name themselves in the callback (RFC 9207).
_SHARED_CALLBACK = "cimd"


def document_url(config: Config) -> str | None:
    """None unless `public_url` is https, which a client ID must be."""
    is_https = (config.public_url or "").lower().startswith("https://")
    return f"{config.public_url}{DOCUMENT_PATH}" if is_https else None


def document(config: Config) -> dict[str, Any] | None:
    if (url := document_url(config)) is None:
        return None
    callback = CALLBACK_PATH.format(issuer_hash=_SHARED_CALLBACK)
    return {
        "client_id": url,
        "client_name": CLIENT_NAME,
        "redirect_uris": [config.public_address + callback],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
