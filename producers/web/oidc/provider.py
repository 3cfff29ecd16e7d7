"""Talks to the OpenID provider, and remembers its addresses and its keys."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

import httpx2

from holdover.config.addresses import is_protected
from holdover.config.oidc import OidcConfig
from holdover.errors import ConfigError, Unavailable

_TIMEOUT_SECONDS = 5
# Strangers can send tokens, so they must not decide how often the provider is asked.
_SHORTEST_PAUSE_SECONDS = 10
_FRESH_SECONDS = 300
# Cached keys are used for this long while the provider is down. After that, a key that it has
# withdrawn must stop working.
_USABLE_SECONDS = 3600


class NotProved(Exception):
    """A token or a code does not show who its bearer is."""


@dataclass(frozen=True)
class Published:
    """The discovery document, and the keys that it leads to."""

    metadata: dict[str, Any]
    keys: list[dict[str, Any]]
    fetched_at: float


class Provider:
    def __init__(self, settings: OidcConfig) -> None:
        self.settings = settings
        self._tls = httpx2.create_ssl_context()
        self._lock = asyncio.Lock()
        self._published: Published | None = None
        self._asked_at = float("-inf")
        self._fault: str | None = None

    async def published(self) -> Published:
        """Returns the metadata and keys. Cached ones serve while a refresh fails or runs."""
        age = time.monotonic() - self._published.fetched_at if self._published else float("inf")
        if self._published is None or age > _USABLE_SECONDS:
            return await self.published_anew()
        if age > _FRESH_SECONDS and not self._lock.locked():
            with contextlib.suppress(Unavailable):
                return await self.published_anew()
        return self._published

    async def published_anew(self) -> Published:
        """Fetches the metadata and keys, unless that was just done.

        Raises Unavailable on failure.
        """
        async with self._lock:
            if time.monotonic() - self._asked_at >= _SHORTEST_PAUSE_SECONDS:
                try:
                    self._published, self._fault = await self._fetch(), None
                except Unavailable as error:
                    self._fault = str(error)
                self._asked_at = time.monotonic()
            if self._fault or self._published is None:
                raise Unavailable(self._fault)
            return self._published

    async def address(self, endpoint: str) -> str:
        return self._address((await self.published()).metadata, endpoint)

    async def redeem(self, code: str, verifier: str, redirect_uri: str) -> dict[str, Any]:
        """The tokens that an authorization code stands for."""
        client_id, secret = self.settings.client_id, self.settings.client_secret
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "code_verifier": verifier,
            "redirect_uri": redirect_uri,
        }
        methods = (await self.published()).metadata.get("token_endpoint_auth_methods_supported")
        auth = None
        if secret is None:
            form["client_id"] = client_id
        elif isinstance(methods, list) and "client_secret_basic" not in methods:
            form |= {"client_id": client_id, "client_secret": secret}
        else:
            auth = (quote_plus(client_id), quote_plus(secret))  # RFC 6749, 2.3.1
        address = await self.address("token_endpoint")
        status, answer = await self._ask("POST", address, data=form, auth=auth)
        if status == 401 or answer.get("error") in ("invalid_client", "unauthorized_client"):
            raise ConfigError(f"{address} refuses oidc.client_id or oidc.client_secret. Fix them.")
        if status != 200 or not isinstance(answer.get("id_token"), str):
            raise NotProved(f"the code gave no ID token: HTTP {status}, {answer.get('error')!r}")
        return answer

    async def user_info(self, access_token: Any) -> dict[str, Any] | None:
        """Fetches the user's claims, or returns None if the provider has no userinfo endpoint."""
        if "userinfo_endpoint" not in (await self.published()).metadata:
            return None
        if not isinstance(access_token, str) or not access_token.isascii():
            raise NotProved("the code gave no access token")
        headers = {"authorization": f"Bearer {access_token}"}
        return await self._get(await self.address("userinfo_endpoint"), headers=headers)

    async def _fetch(self) -> Published:
        issuer = self.settings.issuer
        metadata = await self._get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        if metadata.get("issuer") != issuer:
            raise self._unusable(f"it calls itself {metadata.get('issuer')!r}")
        listed = (await self._get(self._address(metadata, "jwks_uri"))).get("keys")
        keys = [key for key in listed if _signs(key)] if isinstance(listed, list) else []
        if not keys:
            raise self._unusable("it publishes no public key for signatures")
        return Published(metadata, keys, time.monotonic())

    def _address(self, metadata: dict[str, Any], endpoint: str) -> str:
        address = metadata.get(endpoint)
        if not isinstance(address, str) or not is_protected(address):
            raise self._unusable(f"its {endpoint} is not an https address")
        return address

    async def _get(self, address: str, **options: Any) -> dict[str, Any]:
        status, answer = await self._ask("GET", address, **options)
        if status != 200:
            raise self._unusable(f"{address} answered HTTP {status}")
        return answer

    async def _ask(self, method: str, address: str, **options: Any) -> tuple[int, dict[str, Any]]:
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                httpx2.AsyncClient(verify=self._tls, headers={"accept": "application/json"}) as web,
            ):
                response = await web.request(method, address, **options)
        except (TimeoutError, OSError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise self._unusable(f"{type(error).__name__} from {address}") from None
        status = response.status_code
        with contextlib.suppress(ValueError):
            if status < 500 and status != 429 and isinstance(answer := response.json(), dict):
                return status, answer
        raise self._unusable(f"{address} answered HTTP {status}, without usable JSON")

    def _unusable(self, cause: str) -> Unavailable:
        return Unavailable(
            f"Cannot use the OpenID provider {self.settings.issuer}: {cause}. "
            "Check that it is up and that oidc.issuer in the config is right."
        )


def _signs(key: Any) -> bool:
    return (
        isinstance(key, dict)
        and key.get("kty") in ("RSA", "EC", "OKP")
        and key.get("use", "sig") == "sig"
    )
