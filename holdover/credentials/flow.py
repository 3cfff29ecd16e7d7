"""A user's consent, from the link in their inbox to the tokens in the ledger."""

from collections.abc import Sequence

from mcp.client.oauth import (
    AuthorizationFailedError,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
)

from holdover.config import Config
from holdover.credentials.keyring import Keyring
from holdover.credentials.oauth import OAuth, explain, own_cause
from holdover.credentials.store import TokenStore
from holdover.errors import ConfigError, Conflict, Forbidden, HoldoverError, Unavailable
from holdover.ledger.connection.database import Database

_AGAIN = "Your jobs are still waiting. To try again, open the question in your inbox."


class Declined(HoldoverError):
    """The user said no at the authorization server."""


class Flow:
    """`session` names the browser's login. Only the one that began a flow can finish it."""

    def __init__(self, config: Config, database: Database) -> None:
        self._oauth = OAuth(config, TokenStore(database, Keyring(config)))

    async def begin(self, server: str, user: str, session: str, scopes: Sequence[str]) -> str:
        """Starts a flow, and returns the address of the page on which the user consents."""
        auth = self._oauth.of(server, user)
        try:
            request = await auth.start_authorization(session_id=session, additional_scopes=scopes)
        except PreRegistrationRequiredError as error:
            raise ConfigError(
                f"{error.issuer} does not register clients by itself. Register one there with the "
                f"redirect URI {error.redirect_uri}, and name it in [servers.{server}.oauth]."
            ) from None
        except OAuthError as error:
            kind = Unavailable if isinstance(error, OAuthUnavailableError) else ConfigError
            raise own_cause(error) or kind(f"OAuth for {server!r}: {explain(error)}") from None
        return request.url

    async def finish(self, callback_url: str, user: str, session: str) -> str:
        """Store the tokens, and return the name of the server that they are for."""
        try:
            result = await self._oauth.app.finish_authorization(
                callback_url, user_id=user, session_id=session
            )
        except AuthorizationFailedError as error:
            raise _refusal(error) from None
        except OAuthError as error:
            raise own_cause(error) or Unavailable(f"OAuth: {explain(error)}") from None
        if result.repeated:
            raise Conflict("This link works only once, and has been used. The server is connected.")
        return str(result.account)


def _refusal(error: AuthorizationFailedError) -> HoldoverError:
    if error.reason == "access_denied":
        return Declined(f"Nothing was shared with Holdover. {_AGAIN}")
    if error.reason in ("wrong_user", "wrong_session", "unknown_state"):
        return Forbidden(
            "This request for access has expired, or was begun under another login. "
            "Open the question in your own inbox."
        )
    return Conflict(f"Access could not be set up: {explain(error)} {_AGAIN}")
