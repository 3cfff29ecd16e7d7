"""Logging a browser in at the OpenID provider: the code flow, with PKCE.

A login under way is one secret in the browser's cookie. Its state, nonce and verifier are derived
from that, so any server can finish it, and no other browser can.
"""

import base64
import hashlib
import hmac
import secrets
from urllib.parse import quote, unquote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from holdover.errors import Forbidden, NotFound
from holdover.ledger.auth.identities import Principal
from holdover.producers.web.auth import login
from holdover.producers.web.oidc import admission, tokens
from holdover.producers.web.oidc.provider import NotProved, Provider
from holdover.producers.web.site import Site, TheSite
from holdover.telemetry.log import log

router = APIRouter(include_in_schema=False)

_CALLBACK = "/login/oidc/callback"
_LOGIN_SECONDS = 600
# Browsers drop a cookie of over 4 KB.
_LONGEST_NEXT = 2000


@router.get("/login/oidc")
async def begin(site: TheSite, next: str = "/") -> Response:
    provider, secret = _provider(site), secrets.token_urlsafe(32)
    state = _derived(secret, "state")
    query = {
        "response_type": "code",
        "client_id": provider.settings.client_id,
        "redirect_uri": site.config.public_address + _CALLBACK,
        "scope": " ".join(dict.fromkeys(["openid", *provider.settings.scopes])),
        "state": state,
        "nonce": _derived(secret, "nonce"),
        "code_challenge": _encoded(hashlib.sha256(_derived(secret, "verifier").encode()).digest()),
        "code_challenge_method": "S256",
    }
    address = await provider.address("authorization_endpoint")
    response = RedirectResponse(f"{address}{'&' if '?' in address else '?'}{urlencode(query)}", 303)
    back = quote(login.local_path(next), safe="")
    kept = f"{secret}.{back if len(back) <= _LONGEST_NEXT else ''}"
    login.set_cookie(response, site, _cookie_suffix(state), kept, _LOGIN_SECONDS)
    return response


@router.get(_CALLBACK)
async def finish(
    request: Request, site: TheSite, state: str = "", code: str = "", iss: str | None = None
) -> Response:
    provider = _provider(site)
    secret, _, back = request.cookies.get(site.cookie + _cookie_suffix(state), "").partition(".")
    expected = _derived(secret, "state").encode()
    if not secret or not hmac.compare_digest(expected, state.encode(errors="replace")):
        problem = "That login took too long, or began in another browser. Try again."
        return login.form(request, site, "/", problem, 400)
    next = unquote(back)
    try:
        if iss not in (None, provider.settings.issuer):  # RFC 9207
            raise NotProved("the answer is from another provider")
        if not code:
            raise NotProved(f"the provider said {request.query_params.get('error', '')[:100]!r}")
        principal = await _redeem(site, provider, code, secret)
        response = await run_in_threadpool(login.logged_in, site, principal, next)
    except NotProved as error:
        log.warning("A login at the OpenID provider failed: %s", error)
        problem = "The provider did not log you in. Try again."
        response = login.form(request, site, next, problem, 401)
    except Forbidden as error:
        response = login.form(request, site, next, str(error), 403)
    login.set_cookie(response, site, _cookie_suffix(state), "", 0)
    return response


async def _redeem(site: Site, provider: Provider, code: str, secret: str) -> Principal:
    redirect_uri = site.config.public_address + _CALLBACK
    issued = await provider.redeem(code, _derived(secret, "verifier"), redirect_uri)
    claims = await tokens.of_id_token(provider, issued["id_token"], _derived(secret, "nonce"))
    # In the code flow, a provider may keep all but `sub` out of the ID token.
    missing = admission.claims_missing(provider.settings, claims)
    if missing and (more := await provider.user_info(issued.get("access_token"))):
        if more.get("sub") != claims["sub"]:
            raise NotProved("the provider's user info is about someone else")
        claims |= {name: more.get(name) for name in missing}
    return admission.admit(provider.settings, claims)


def _provider(site: Site) -> Provider:
    if site.provider is None:
        raise NotFound("Single sign-on is not set up here. Log in with a key.")
    return site.provider


def _cookie_suffix(state: str) -> str:
    """Gives each login its own cookie, because people open several links at once."""
    return f"-oidc-{state[:8]}"


def _derived(secret: str, purpose: str) -> str:
    return _encoded(hmac.digest(secret.encode(errors="replace"), purpose.encode(), "sha256"))


def _encoded(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()
