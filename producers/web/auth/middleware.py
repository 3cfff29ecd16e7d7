"""Authenticates every request. A path needs a login unless it is listed as open."""

import asyncio
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from holdover.credentials.client_document import DOCUMENT_PATH
from holdover.errors import HoldoverError
from holdover.ledger.auth import identities
from holdover.ledger.auth.identities import Principal
from holdover.producers.web import problems
from holdover.producers.web.auth import login
from holdover.producers.web.oidc import admission, tokens
from holdover.producers.web.oidc.provider import NotProved
from holdover.producers.web.site import Caller, Site

_OPEN = ("/health", "/ready", "/login", "/static", DOCUMENT_PATH)


class AuthMiddleware:
    """Runs before routing, so no route can skip it and no anonymous request's body is read."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = self._app
        if (
            scope["type"] == "http"
            and f"/{scope['path'].lstrip('/').partition('/')[0]}" not in _OPEN
        ):
            request = Request(scope)
            try:
                if caller := await identify(self._site, request):
                    request.state.caller = caller
                else:
                    answer = _challenge(request, self._site)
            except HoldoverError as error:
                answer = problems.of_refusal(request, error)
        await answer(scope, receive, send)


async def identify(site: Site, request: Request) -> Caller | None:
    """Finds who sent the request. A long response must call this again, to notice a revocation."""
    if header := request.headers.get("authorization"):
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            return None
        principal = await bearer_of(site, token.strip())
        return Caller(principal, site, None) if principal else None
    secret = request.cookies.get(site.cookie)
    # The API has no CSRF tokens, so there a cookie is accepted only for GET.
    if secret and (request.method == "GET" or not problems.is_for_a_program(request)):
        find = identities.holder_of_session
        principal = await asyncio.to_thread(site.database.read, find, secret)
        return Caller(principal, site, secret) if principal else None
    return None


async def bearer_of(site: Site, token: str) -> Principal | None:
    if site.provider is None or token.startswith(identities.KEY_PREFIX):
        return await site.key_holders.find(token)
    try:
        claims = await tokens.of_bearer_token(site.provider, token)
    except NotProved:
        return None
    return admission.admit(site.provider.settings, claims)


def _challenge(request: Request, site: Site) -> Response:
    if problems.is_for_a_program(request):
        detail = "Send a valid API key or token: `Authorization: Bearer ...`. See `holdover keys`."
        return problems.respond(request, 401, detail, {"WWW-Authenticate": "Bearer"})
    query = request.scope["query_string"].decode("latin-1")
    path = request.scope["path"]
    here = path + (f"?{query}" if query else "")
    if request.method == "GET":
        return RedirectResponse(f"/login?next={quote(here, safe='')}", 303)
    if path == "/logout" or not login.is_from_our_page(request):
        return RedirectResponse("/login?next=%2F", 303)
    # This is not a redirect, so that the browser still holds the form and can send it again.
    is_answer = path.startswith("/questions/")
    came_from = request.headers.get("referer", "").removeprefix(request.headers.get("origin", ""))
    problem = "Your session has ended, so nothing was sent. Log in, and try again."
    back = here if is_answer else came_from
    return login.form(request, site, back, problem, 401, holds_a_draft=is_answer)
