"""An authorization server with rotating refresh tokens, and a FastMCP server that it protects."""

import asyncio
import base64
import contextlib
import hashlib
import secrets
import socket
import threading
from collections import Counter
from dataclasses import dataclass
from urllib.parse import urlencode

import uvicorn
from fastmcp import FastMCP
from fastmcp.server.auth import AccessToken, RemoteAuthProvider, TokenVerifier
from fastmcp.server.dependencies import get_access_token
from fastmcp.server.middleware import Middleware
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from tests.support.processes import until

CLIENT_SECRET = "the-secret-of-the-known-client"


@dataclass
class Grant:
    user: str
    scopes: list[str]
    is_revoked: bool = False


class Authority:
    def __init__(self, url):
        self.url = url
        self.reset()

    def reset(self):
        self.access, self.refresh, self.codes = {}, {}, {}
        self.clients = {"known": CLIENT_SECRET}
        self.issued, self.effects, self.refused = [], [], []
        self.spent, self.grants = Counter(), Counter()
        self.also_advertises = {}
        self.lifetime_seconds, self.is_down = 3600, False
        # What the MCP server does with a call of `pay` in place of the usual.
        self.on_pay = None
        self.may_refresh = threading.Event()
        self.may_refresh.set()

    def mint(self, user):
        return self._issue(Grant(user, ["pay"]))["access_token"]

    def expire(self):
        """Ahead of the time that the clients were told."""
        self.access.clear()

    def revoke(self, user):
        for grant in self.refresh.values():
            grant.is_revoked |= grant.user == user

    def app(self):
        return Starlette(
            routes=[
                Route("/.well-known/oauth-authorization-server", self._metadata),
                Route("/register", self._register, methods=["POST"]),
                Route("/authorize", self._authorize),
                Route("/token", self._token, methods=["POST"]),
            ]
        )

    async def _metadata(self, request):
        return JSONResponse(
            {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "registration_endpoint": f"{self.url}/register",
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["client_secret_post", "none"],
            }
            | self.also_advertises
        )

    async def _register(self, request):
        self.clients[client_id := secrets.token_hex(8)] = None
        given = {"client_id": client_id, "token_endpoint_auth_method": "none"}
        return JSONResponse(await request.json() | given, 201)

    async def _authorize(self, request):
        """`as` stands for the user's login there. Without it, the user says no."""
        query = request.query_params
        answer = {"error": "access_denied"}
        if "as" in query:
            answer = {"code": self._secret()}
            self.codes[answer["code"]] = query
        answer["state"] = query["state"]
        if self.also_advertises.get("authorization_response_iss_parameter_supported"):
            answer["iss"] = self.url
        return RedirectResponse(f"{query['redirect_uri']}?{urlencode(answer)}", 302)

    async def _token(self, request):
        form = await request.form()
        if self.is_down:
            return Response(status_code=503)
        if self.clients.get(form.get("client_id"), "") != form.get("client_secret"):
            return JSONResponse({"error": "invalid_client"}, 401)
        self.grants[form["grant_type"]] += 1
        grant = await getattr(self, f"_by_{form['grant_type']}")(form)
        if grant is None or grant.is_revoked:
            return JSONResponse({"error": "invalid_grant"}, 400)
        return JSONResponse(self._issue(grant))

    async def _by_client_credentials(self, form):
        return Grant(form["client_id"], ["pay"])

    async def _by_authorization_code(self, form):
        asked = self.codes.pop(form["code"], None)
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        if asked and asked["code_challenge"] == proof.decode().rstrip("="):
            return Grant(asked["as"], asked.get("scope", "").split())
        return None

    async def _by_refresh_token(self, form):
        self.spent[token := form["refresh_token"]] += 1
        await asyncio.to_thread(self.may_refresh.wait, 30)
        grant = self.refresh[token]
        grant.is_revoked |= self.spent[token] > 1  # Reuse is taken for theft.
        return grant

    def _issue(self, grant):
        access, refresh = self._secret(), self._secret()
        self.access[access] = self.refresh[refresh] = grant
        return {
            "access_token": access,
            "refresh_token": refresh,
            "token_type": "Bearer",
            "expires_in": self.lifetime_seconds,
            "scope": " ".join(grant.scopes),
        }

    def _secret(self):
        self.issued.append(secrets.token_hex(16))
        return self.issued[-1]


def protected_app(authority, url):
    class Verifier(TokenVerifier):
        async def verify_token(self, token):
            if (grant := authority.access.get(token)) and not grant.is_revoked:
                return AccessToken(token=token, client_id=grant.user, scopes=grant.scopes)
            authority.refused.append(token)
            return None

    class OwnTools(Middleware):
        async def on_list_tools(self, context, call_next):
            is_ann = get_access_token().client_id == "ann"
            return [tool for tool in await call_next(context) if is_ann or tool.name != "audit"]

    auth = RemoteAuthProvider(Verifier(), [authority.url], url, scopes_supported=["pay"])
    server = FastMCP("bank", auth=auth, middleware=[OwnTools()])

    def add_tool(name):
        @server.tool(name=name)
        def act():
            authority.effects.append((name, user := get_access_token().client_id))
            return f"{name} by {user}"

    for name in ("pay", "wire", "audit"):
        add_tool(name)
    inner = server.http_app()

    async def app(scope, receive, send):
        headers = Headers(scope=scope) if scope["type"] == "http" else {}
        grant = authority.access.get(headers.get("authorization", "").removeprefix("Bearer "))
        answer = inner
        if headers.get("mcp-name") == "wire" and grant and "wire" not in grant.scopes:
            challenge = 'Bearer error="insufficient_scope", scope="wire"'
            answer = Response(status_code=403, headers={"www-authenticate": challenge})
        if headers.get("mcp-name") == "pay" and authority.on_pay:
            answer = Response(status_code=authority.on_pay())
        await answer(scope, receive, send)

    return app


@contextlib.contextmanager
def serving(make_app):
    """`make_app` is given the address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = uvicorn.Config(make_app(url), log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(options)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        until(lambda: server.started, "uvicorn")
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
