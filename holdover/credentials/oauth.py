"""Sets up MCP's OAuth client, which implements the protocol, from the config."""

from mcp.client.oauth import (
    AuthContext,
    OAuthApp,
    OAuthError,
    OAuthStore,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    issuer_hash,
)

from holdover.config import Config
from holdover.credentials.client_document import CALLBACK_PATH, CLIENT_NAME, document_url
from holdover.errors import ConfigError, HoldoverError


class OAuth:
    def __init__(self, config: Config, store: OAuthStore) -> None:
        self._config = config
        self.app = OAuthApp(
            CLIENT_NAME,
            store=store,
            client_metadata_url=document_url(config),
            server_settings=self._settings_for,
        )

    def of(self, server: str, user: str) -> UserAuth:
        """Raises ConfigError."""
        self._settings(server)
        # Two tables with one address may have other clients and scopes, so each is an account.
        return self.app.auth(str(self._config.server(server).url), user_id=user, account=server)

    def redirect_uri(self, issuer: str) -> str:
        return self._config.public_address + CALLBACK_PATH.format(issuer_hash=issuer_hash(issuer))

    async def _settings_for(self, context: AuthContext) -> ServerSettings:
        return self._settings(str(context.account))

    def _settings(self, name: str) -> ServerSettings:
        server = self._config.server(name) if name in self._config.servers else None
        if server is None or (oauth := server.oauth) is None:
            raise ConfigError(f"{self._config.path} has no [servers.{name}.oauth] table.")
        client = None
        if oauth.client_id:
            client = RegisteredClient(
                issuer=str(oauth.issuer),
                client_id=oauth.client_id,
                client_secret=oauth.client_secret,
            )
        try:
            return ServerSettings(
                client=client,
                client_registration="auto" if oauth.metadata_document or client else "dynamic",
                issuer=oauth.issuer,
                scopes=oauth.scopes,
                resource=oauth.resource,
                redirect_uri=self._config.public_address + CALLBACK_PATH,
                allow_insecure_http=server.allow_http,
            )
        except ValueError as error:
            raise ConfigError(f"[servers.{name}.oauth] cannot be used: {error}.") from None


def own_cause(error: OAuthError) -> HoldoverError | None:
    """Holdover's own error behind this one. The client wraps it, and hides its message."""
    cause = error.__cause__
    while isinstance(cause, OAuthError):
        cause = cause.__cause__
    return cause if isinstance(cause, HoldoverError) else None


def explain(error: OAuthError) -> str:
    """The error's message, naming the config's keys in place of the client's arguments."""
    text = str(error).rstrip(". ")
    if error.reason == "insecure_server_url":
        return f"{text.partition('. ')[0]}. Use https, or set allow_http = true for the server."
    return f"{text}."
