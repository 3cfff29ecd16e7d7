"""Finds out who a request is from: the holder of a key, or a user of the project's `Auth`."""

from collections import deque

from starlette.authentication import AuthCredentials
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from holdover.agent_server.access import ACCESS, Access
from holdover.agent_server.app import Api, routers
from holdover.agent_server.project_auth import ProjectAuth
from holdover.errors import HoldoverError, InvalidInput
from holdover.input_checks import check_name, too_large
from holdover.ledger.auth.identities import KEY_PREFIX, Principal
from holdover.producers.web import problems
from holdover.producers.web.auth.middleware import bearer_of
from holdover.producers.web.bodies import LARGEST_BODY_BYTES
from holdover.producers.web.site import Caller
from holdover.tasks.agents.auth_user import AuthUser

# Where a service or an operator names the user whom it acts for.
USER_HEADER = "x-holdover-user"


class Gate:
    """Authenticates a request once. It comes before routing, so no route can forget it."""

    def __init__(self, app: ASGIApp, api: Api) -> None:
        self._app, self._api = app, api
        self._routes = [route for router in routers() for route in router.routes]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if ACCESS in scope:
            await self._app(scope, receive, send)
            return
        answer, body = self._app, _RereadableBody(receive)
        is_http = scope["type"] == "http"
        try:
            request = Request(scope, body.read) if is_http else HTTPConnection(scope)
            scope[ACCESS] = await self._access_of(request)
        except (HoldoverError, HTTPException) as error:
            answer = _refusal(scope, error) if is_http else WebSocketClose(1008)
        except ClientDisconnect:
            return
        await answer(scope, body.read_again, send)

    async def _access_of(self, request: HTTPConnection) -> Access:
        token = self._token(request)
        if token and (principal := await bearer_of(self._api.site, token)):
            return self._of_key_holder(request, principal)
        if self._api.auth:
            return await self._of_auth_user(request, self._api.auth)
        detail = "Send a valid key as the SDK's `api_key`, or as x-api-key. See `holdover keys`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    def _token(self, request: HTTPConnection) -> str | None:
        """Return the request's Holdover key or OIDC token, if it should decide who calls.

        The SDKs send any LANGSMITH_API_KEY as x-api-key unasked, and so do the proxies of chat
        pages. A user's own token must then decide, or every user would have the key's rights.
        """
        authorization = request.headers.get("authorization", "")
        scheme, _, bearer = authorization.partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        if bearer.startswith(KEY_PREFIX):
            return bearer
        if authorization and self._api.auth:
            return None
        if bearer and self._api.site.provider:
            return bearer
        key = request.headers.get("x-api-key", "").strip()
        return key if key.startswith(KEY_PREFIX) else None

    def _of_key_holder(self, request: HTTPConnection, principal: Principal) -> Access:
        named = request.headers.get(USER_HEADER)
        if named is not None:
            named = named.encode("latin-1").decode(errors="surrogateescape")
            check_name(f"user in {USER_HEADER}", named)
        elif principal.role == "service":
            raise InvalidInput(f"A service must name its user in the header {USER_HEADER}.")
        caller = request.state.caller = Caller(principal, self._api.site, None)
        user = caller.acting_for(named)
        _show(request.scope, AuthUser({"identity": user or principal.name}))
        if user is None:
            return Access(None, principal.name)
        return self._api.access_of_user(user, principal.name, is_limited=principal.role == "user")

    async def _of_auth_user(self, request: HTTPConnection, auth: ProjectAuth) -> Access:
        if "path_params" in auth.parameters:
            matches = (route.matches(dict(request.scope)) for route in self._routes)
            found = next((child for match, child in matches if match is Match.FULL), {})
            request.scope["path_params"] = found.get("path_params", {})
        user = await auth.authenticate(request)
        request.scope.pop("path_params", None)
        _show(request.scope, user)
        access = self._api.access_of_auth_user(user)
        principal = Principal("user", access.user, access.by)
        request.state.caller = Caller(principal, self._api.site, None) if access.limit else None
        return access


def _show(scope: Scope, user: AuthUser) -> None:
    """Set `request.user` and `request.auth`, for the project's routes and middleware."""
    scope["user"], scope["auth"] = user, AuthCredentials(user.permissions)


def _refusal(scope: Scope, error: HoldoverError | HTTPException) -> Response:
    request = Request({**scope, problems.PLAIN_JSON: True})
    if isinstance(error, HoldoverError):
        return problems.of_refusal(request, error)
    return problems.of_http_error(request, error)


class _RereadableBody:
    """Keeps what the project's `Auth` reads of a body, so that the route can read it again."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._messages: deque[Message] = deque()
        self._bytes = 0

    async def read(self) -> Message:
        self._messages.append(message := await self._receive())
        self._bytes += len(message.get("body", b""))
        if self._bytes > LARGEST_BODY_BYTES:
            raise HTTPException(413, str(too_large("request")))
        return message

    async def read_again(self) -> Message:
        return self._messages.popleft() if self._messages else await self._receive()
