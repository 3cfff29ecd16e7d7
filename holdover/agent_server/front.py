"""Hands each request to the inbox, to the Agent Server's API, or to the project's own app.

The inbox's and /api's routes come first, and none of the project's code sees their requests.
The others pass CORS, the project's middleware and the gate.
"""

import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from fastapi import FastAPI
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from holdover.agent_server.access import ACCESS, PROJECT, Access
from holdover.agent_server.app import Api
from holdover.agent_server.cors import with_cors
from holdover.agent_server.gate import Gate
from holdover.agent_server.loopback.sdk import redirect_clients
from holdover.agent_server.project_app import ProjectApp
from holdover.producers.web import problems
from holdover.producers.web.app import move_inbox, own_paths
from holdover.producers.web.site import Site
from holdover.producers.web.user_limits import UserLimitsMiddleware

# The API's paths, by the name that `http.disable_NAME` has for them. The first match counts.
_PARTS = re.compile(
    r"(?P<ok>/ok$)|(?P<meta>/info$)|(?P<assistants>/assistants(/|$))|(?P<store>/store(/|$))"
    r"|(?P<runs>(/runs|/threads/[^/]+/(runs|commands|stream/events))(/|$))"
    r"|(?P<threads>/threads(/|$))"
)
_OPEN_PARTS = ("ok", "meta")
_STRANGER = Access("", "a stranger", is_confined=True)
# The project's app may take these paths over.
_PROBES = ("/health", "/ready")


class Front:
    def __init__(self, web: FastAPI) -> None:
        """Raises ConfigError if the project's app or `Auth` cannot be used."""
        redirect_clients()
        self._web = web
        self._site: Site = web.state.site
        self._api = api = Api(self._site)
        self._http = http = api.http
        self._project = ProjectApp(self._site.config, http.app) if http.app else None
        self._closed_api = Gate(
            UserLimitsMiddleware(self._call_api, self._site.config.user_limits), api
        )
        inside: ASGIApp = partial(self._route, _not_found)
        self._given_up: set[str] = set()
        if self._project:
            inside = self._take_in(self._project)
        is_left_to_project = self._project and self._project.has_cors and not http.cors
        self._outside = inside if is_left_to_project else with_cors(inside, http.cors)
        self._inbox_paths = own_paths(web)

    def _take_in(self, project: ProjectApp) -> ASGIApp:
        if not self._http.mount_prefix:
            self._given_up = set(filter(project.has_own_route, _PROBES))
            if project.has_route("/"):
                self._given_up.add("/")
                move_inbox(self._web)

        def routing(routes: ASGIApp) -> ASGIApp:
            own: ASGIApp = partial(self._call_project, routes)
            is_closed = self._http.enable_custom_route_auth
            return partial(self._route, Gate(own, self._api) if is_closed else own)

        project.insert_after_middleware(routing)
        inbox_lifespan = self._web.router.lifespan_context

        @contextlib.asynccontextmanager
        async def lifespan(web: FastAPI) -> AsyncIterator[dict[str, Any]]:
            with self._api.acting_as(PROJECT):
                async with inbox_lifespan(web), project.running() as state:
                    yield state

        self._web.router.lifespan_context = lifespan
        if self._http.middleware_order == "middleware_first":
            return project.app
        gated = Gate(project.app, self._api)

        async def auth_first(scope: Scope, receive: Receive, send: Send) -> None:
            part = self._part(scope)
            is_closed = part not in _OPEN_PARTS if part else self._http.enable_custom_route_auth
            await (gated if is_closed else project.app)(scope, receive, send)

        return auth_first

    def notices(self) -> Iterator[str]:
        """Yield the warnings to show when the server starts."""
        if self._project is None:
            return
        paths = [self._http.mount_prefix + path for path in self._project.paths]
        if "/" in self._given_up:
            address = self._site.config.public_address + self._site.home
            yield f"The project's app has /, so the inbox is at {address}"
        if paths and not self._http.enable_custom_route_auth:
            yield (
                f"These routes of the project's app are open to anyone: {', '.join(paths)}. "
                "To close them, set http.enable_custom_route_auth in langgraph.json."
            )
        if hidden := [path for path in paths if self._is_for_inbox(path)]:
            yield f"Holdover has these paths. Move the project's routes: {', '.join(hidden)}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._is_for_inbox(_raw_path(scope)):
            await self._web(scope, receive, send)
            return
        prefix = self._http.mount_prefix
        if f"{_raw_path(scope)}/".startswith(f"{prefix}/"):
            scope["root_path"] = prefix
        elif scope["path"] != "/ok":
            await self._web(scope, receive, send)
            return
        scope["headers"] = self._without_session(scope["headers"])
        with self._api.acting_as(PROJECT):
            await self._outside(scope, receive, send)

    def _is_for_inbox(self, path: str) -> bool:
        return path not in self._given_up and bool(self._inbox_paths.fullmatch(path))

    def _without_session(self, headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        """Remove the inbox's session cookie, a secret that the project's code might log."""
        ours = self._site.cookie.encode()

        def others(cookies: bytes) -> bytes:
            return b";".join(c for c in cookies.split(b";") if not c.strip().startswith(ours))

        return [(name, others(value) if name == b"cookie" else value) for name, value in headers]

    def _part(self, scope: Scope) -> str | None:
        """Which part of the API answers the request. A route of the project may replace one."""
        path = _raw_path(scope).removeprefix(scope.get("root_path", ""))
        found = _PARTS.match(path) if scope["type"] == "http" else None
        part = found.lastgroup if found else None
        if part in _OPEN_PARTS and scope["method"] not in ("GET", "HEAD"):
            return None  # A stranger's body is never read.
        if part is None or part == "ok":
            return part
        is_replaced = self._project and self._project.has_own_route(path, scope["method"])
        return None if is_replaced or getattr(self._http, f"disable_{part}") else part

    async def _route(self, project: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        answer = project
        if part := self._part(scope):
            scope[problems.PLAIN_JSON] = True
            answer = (
                partial(self._api.answer, _STRANGER) if part in _OPEN_PARTS else self._closed_api
            )
        await answer(scope, receive, send)

    async def _call_api(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._api.answer(scope[ACCESS], scope, receive, send)

    async def _call_project(
        self, routes: ASGIApp, scope: Scope, receive: Receive, send: Send
    ) -> None:
        with self._api.acting_as(scope.get(ACCESS, PROJECT)):
            await routes(scope, receive, send)


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    answer = JSONResponse({"detail": "Not Found"}, 404)
    await (answer if scope["type"] == "http" else WebSocketClose())(scope, receive, send)


def _raw_path(scope: Scope) -> str:
    """Return the path with its escapes, which is the form that routes are matched in."""
    raw: bytes = scope["raw_path"]
    return raw.partition(b"?")[0].decode("latin-1")
