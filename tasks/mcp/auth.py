"""Puts a token on requests. If no token works, it notes whether to park, back off or fail."""

import contextlib
from collections.abc import AsyncGenerator

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, OAuthUnavailableError

from holdover.credentials.oauth import explain, own_cause
from holdover.ledger.questions import consents
from holdover.tasks.endings.failures import THEN_RETRY, halt_for
from holdover.tasks.endings.kinds import BackOff, Fail, Park
from holdover.tasks.mcp.delivery import delivery_of

_MOST_SCOPES = 50


class Credential(httpx2.Auth):
    """Wraps one of the MCP client's auth objects, which renew a token and send again."""

    def __init__(self, server: str, auth: httpx2.Auth, *, asks_consent: bool = False) -> None:
        self._server = server
        self._auth = auth
        self._asks_consent = asks_consent

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        delivery = delivery_of(request)
        try:
            async with contextlib.aclosing(self._auth.async_auth_flow(request)) as flow:
                request = await anext(flow)
                while True:
                    response = yield request
                    if delivery and response.status_code in (401, 403):
                        if not delivery.was_turned_away:
                            return  # The request may have run, as after a 303. Do not resend.
                        delivery.halt = BackOff("Its token was refused, and not renewed in time.")
                    try:
                        request = await flow.asend(response)
                    except StopAsyncIteration:
                        if delivery and response.status_code == 403:
                            delivery.halt = None  # A new token would not help.
                        return
        except OAuthError as error:
            if delivery:
                delivery.halt, delivery.lacked_token = self._halt_for(error), True
            raise

    def _halt_for(self, error: OAuthError) -> Park | BackOff | Fail:
        if isinstance(error, AuthorizationRequiredError) and self._asks_consent:
            challenge = error.challenge
            scopes = challenge.scopes if challenge and challenge.insufficient_scope else ()
            return Park([consents.ask_for(self._server, scopes[:_MOST_SCOPES])])
        if (cause := own_cause(error)) and isinstance(halt := halt_for(cause), BackOff | Fail):
            return halt
        if isinstance(error, OAuthUnavailableError):
            return BackOff(f"There is no token for now: {explain(error)}", error.retry_after or 0)
        status = f" (HTTP {error.response.status_code})" if error.response is not None else ""
        return Fail(f"There is no token that works{status}: {explain(error)} {THEN_RETRY}")
