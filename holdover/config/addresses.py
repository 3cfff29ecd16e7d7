"""Checks of the addresses that Holdover sends requests to.

An address with an unset variable passes here, and is refused by the process that needs it.
"""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from holdover.config.tables import invalid

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def is_web_address(address: str) -> bool:
    try:
        parts = urlsplit(address)
        is_complete = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_complete and parts.scheme in ("http", "https") and address.isprintable()


def is_protected(address: str) -> bool:
    """Whether requests to this address are safe from eavesdroppers: by TLS, or on loopback."""
    if not is_web_address(address):
        return False
    parts = urlsplit(address)
    return parts.scheme == "https" or parts.hostname in _LOOPBACK


def _web(address: str) -> str:
    if "${" not in address and not is_web_address(address):
        raise invalid('write it as "https://HOST/PATH"')
    return address


def _protected(address: str) -> str:
    if "${" not in address and not is_protected(address):
        raise invalid('write it as "https://HOST/PATH". Only localhost may use http')
    return address


WebAddress = Annotated[str, AfterValidator(_web)]
ProtectedAddress = Annotated[str, AfterValidator(_protected)]
