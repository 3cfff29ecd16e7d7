"""The credential for a server and a user, from the server's table in the config."""

import asyncio
import inspect
import time
from functools import cached_property

from mcp.client.oauth import BearerAuth, ClientCredentialsAuth, OAuthError, OAuthUnavailableError

from holdover.config import Config
from holdover.config.imports import import_named
from holdover.credentials.keyring import Keyring
from holdover.credentials.oauth import OAuth
from holdover.credentials.store import TokenStore
from holdover.errors import ConfigError, HoldoverError
from holdover.ledger.connection.database import Database
from holdover.tasks.concurrency.loops import call_function
from holdover.tasks.concurrency.other_loops import is_blocked, run_on
from holdover.tasks.concurrency.single_flight import SingleFlight
from holdover.tasks.endings.failures import halt_for
from holdover.tasks.endings.kinds import BackOff
from holdover.tasks.mcp.auth import Credential

ASK_PROVIDER_AGAIN_AFTER_SECONDS = 60
_PROVIDER_TIMEOUT_SECONDS = 25


class Credentials:
    def __init__(
        self, config: Config, database: Database | None, main_loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self._main_loop = main_loop
        self._config = config
        self._database = database

    def of(self, name: str, user: str | None) -> Credential | None:
        """Raises HoldoverError."""
        settings = self._config.server(name)
        if settings.token_provider:
            token = _ProvidedToken(
                self._config, settings.token_provider, user, name, self._main_loop
            )
            bearer = BearerAuth(
                token.get, on_unauthorized=token.forget, allow_insecure_http=settings.allow_http
            )
            return Credential(name, bearer)
        if client := settings.client_credentials:
            try:
                auth = ClientCredentialsAuth(
                    str(settings.url),
                    **client.model_dump(),
                    allow_insecure_http=settings.allow_http,
                )
            except ValueError as error:
                table = f"[servers.{name}.client_credentials]"
                raise ConfigError(f"{table} cannot be used: {error}.") from None
            return Credential(name, auth)
        if settings.oauth is None:
            return None
        if user is None:
            raise HoldoverError(
                f"The MCP server {name!r} is used with each user's own OAuth consent, and this job "
                "has no user. Submit it again under another ID, with --user."
            )
        self._config.require_tokens(name)
        return Credential(name, self._oauth.of(name, user), asks_consent=True)

    @cached_property
    def _oauth(self) -> OAuth:
        assert self._database is not None
        return OAuth(self._config, TokenStore(self._database, Keyring(self._config)))


class _ProvidedToken:
    """One user's token, kept briefly so that the provider is not asked before every request."""

    def __init__(
        self,
        config: Config,
        provider: str,
        user: str | None,
        server: str,
        main_loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._main_loop = main_loop
        self._name = provider
        self._provider = import_named(config, provider)
        self._arguments = (user, server)
        self._token: str | None = None
        self._stale_at = 0.0
        self._fetch = SingleFlight(self._ask)

    async def get(self) -> str:
        if self._token and time.monotonic() < self._stale_at:
            return self._token
        return await self._fetch()

    async def forget(self, rejected: str) -> None:
        if self._token == rejected:  # Another request may have replaced it already.
            self._token = None

    async def _loop(self) -> asyncio.AbstractEventLoop:
        """An async provider may use the main loop's connections, unless a caller blocks that."""
        main = self._main_loop
        if main and inspect.iscoroutinefunction(self._provider) and not await is_blocked(main):
            return main
        return asyncio.get_running_loop()

    async def _ask(self) -> str:
        try:
            async with asyncio.timeout(_PROVIDER_TIMEOUT_SECONDS):
                token = await run_on(
                    await self._loop(), call_function(self._provider, *self._arguments)
                )
        except Exception as error:
            # Only the error's type is shown, as its message may hold a token.
            kind = OAuthUnavailableError if isinstance(halt_for(error), BackOff) else OAuthError
            raise kind(f"{self._name} raised {type(error).__name__}") from None
        if not (isinstance(token, str) and token.strip()):
            raise OAuthError(f"{self._name} gave no token. It must return one as text")
        self._token = token.strip()
        self._stale_at = time.monotonic() + ASK_PROVIDER_AGAIN_AFTER_SECONDS
        return self._token
