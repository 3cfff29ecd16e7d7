"""Hands each request to the inbox or to the Agent Server's API."""

from fastapi import FastAPI, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from holdover.agent_server.access import Access
from holdover.agent_server.app import create_api
from holdover.agent_server.server import Server
from holdover.errors import HoldoverError
from holdover.producers.web import problems
from holdover.producers.web.auth.middleware import bearer_of
from holdover.producers.web.guards import GuardMiddleware
from holdover.producers.web.site import Caller, Site
from holdover.producers.web.user_limits import UserLimitsMiddleware

_PARTS = ("assistants", "threads", "runs", "store", "ok", "info")


class Front:
    def __init__(self, web: FastAPI) -> None:
        self._web = web
        self._site: Site = web.state.site
        api = create_api(Server(self._site))
        api.state.revocations = web.state.revocations
        self._limited = UserLimitsMiddleware(api, self._site.config.user_limits)
        self._api = GuardMiddleware(self._admit)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"][1:].partition("/")[0] in _PARTS:
            scope[problems.PLAIN_JSON] = True
            await self._api(scope, receive, send)
        else:
            await self._web(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        answer: ASGIApp = self._limited
        try:
            if scope["path"] not in ("/ok", "/info"):
                bearer = request.headers.get("authorization", "").partition(" ")[2]
                key = request.headers.get("x-api-key") or bearer
                if principal := await bearer_of(self._site, key):
                    caller = request.state.caller = Caller(principal, self._site, None)
                    user = caller.acting_for(request.headers.get("holdover-user"))
                    request.state.access = Access(user, principal.name, not principal.is_operator)
                else:
                    answer = problems.respond(request, 401, "Send a valid key as x-api-key.")
        except HoldoverError as error:
            answer = problems.of_refusal(request, error)
        await answer(scope, receive, send)
