"""Logging a browser in with a key or a link, and out again."""

import hmac
import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from holdover.ledger.auth import identities
from holdover.ledger.auth.identities import Principal
from holdover.producers.web.pages import page, require_csrf
from holdover.producers.web.site import Site, TheCaller, TheSite

router = APIRouter(include_in_schema=False)


@router.get("/login")
def show(request: Request, site: TheSite, next: str = "/") -> Response:
    return form(request, site, next)


@router.post("/login")
def with_key(
    request: Request,
    site: TheSite,
    key: Annotated[str, Form()] = "",
    csrf: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    expected = request.cookies.get(f"{site.cookie}-login", "")
    if not expected or not hmac.compare_digest(
        *(t.encode(errors="replace") for t in (csrf, expected))
    ):
        return form(request, site, next, "This form was out of date. Try again.", 403)
    principal = site.database.read(identities.holder_of_key, key.strip())
    if principal is None:
        return form(request, site, next, "That key is wrong, or has been revoked.", 401)
    if principal.role == "service":
        return form(request, site, next, "That key is for a program, and cannot log in.", 403)
    return logged_in(site, principal, next)


@router.get("/login/link")
def with_link(request: Request, site: TheSite, token: str = "") -> Response:
    if principal := site.database.write(identities.use_link, token):
        return logged_in(site, principal, "/")
    if site.database.read(identities.holder_of_session, request.cookies.get(site.cookie, "")):
        return RedirectResponse(site.home, 303)  # People click their link again.
    problem = "That link has been used, or has expired. `holdover keys link` makes another."
    return form(request, site, "/", problem, 401)


@router.post("/logout", dependencies=[Depends(require_csrf)])
def log_out(caller: TheCaller) -> Response:
    caller.site.database.write(identities.end_session, caller.session or "")
    response = RedirectResponse("/login", 303)
    set_cookie(response, caller.site, "", "", 0)
    return response


def form(
    request: Request,
    site: Site,
    next: str,
    problem: str | None = None,
    status: int = 200,
    *,
    holds_a_draft: bool = False,
) -> Response:
    """Renders the login form. With no session yet, its CSRF token is a copy of a cookie."""
    csrf = request.cookies.get(f"{site.cookie}-login", "")
    if not re.fullmatch(r"[\w-]{43}", csrf, re.ASCII):
        csrf = secrets.token_urlsafe(32)
    values = {"csrf": csrf, "next": local_path(next), "problem": problem, "config": site.config}
    response = page(
        request, "login.html", status_code=status, holds_a_draft=holds_a_draft, **values
    )
    set_cookie(response, site, "-login", csrf, 3600)
    return response


def logged_in(site: Site, principal: Principal, next: str) -> Response:
    secret = site.database.write(identities.begin_session, principal)
    path = local_path(next)
    response = RedirectResponse(site.home if path == "/" else path, 303)
    set_cookie(response, site, "", secret, identities.SESSION_SECONDS)
    return response


def set_cookie(response: Response, site: Site, suffix: str, value: str, seconds: int) -> None:
    name = site.cookie + suffix
    response.set_cookie(name, value, seconds, secure=site.is_https, httponly=True, samesite="lax")


def is_from_our_page(request: Request) -> bool:
    """Whether one of our pages sent the request.

    Both headers are tried, because over plain HTTP a browser sends only `Origin`, and a proxy may
    rewrite `Host`.
    """
    headers = request.headers
    is_our_origin = headers.get("origin", "").partition("://")[2] == headers.get("host")
    return is_our_origin or headers.get("sec-fetch-site") == "same-origin"


def local_path(given: str) -> str:
    """Returns `given` if it is a path on this site, and `/` otherwise.

    Browsers read //host and /\\host as other sites, and skip tabs and newlines.
    """
    return given if re.fullmatch(r"/(?![/\\])[!-~]*", given) else "/"
