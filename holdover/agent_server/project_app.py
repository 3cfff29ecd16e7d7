"""The project's own Starlette or FastAPI application, which `http.app` names."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from fastapi.routing import iter_route_contexts
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Scope

from holdover.config import Config
from holdover.config.imports import import_named
from holdover.errors import ConfigError


class ProjectApp:
    def __init__(self, config: Config, reference: str) -> None:
        app = import_named(config, reference)
        if not isinstance(app, Starlette):
            raise ConfigError(
                f"{reference!r} is a {type(app).__name__}. "
                "`http.app` in langgraph.json must name a Starlette or FastAPI application."
            )
        self.app = app

    def insert_after_middleware(self, wrap: Callable[[ASGIApp], ASGIApp]) -> None:
        """`wrap` is given the project's routes."""
        self.app.user_middleware.append(Middleware(wrap))
        self.app.middleware_stack = None

    @property
    def has_cors(self) -> bool:
        classes: list[Any] = [each.cls for each in self.app.user_middleware]
        return any(isinstance(cls, type) and issubclass(cls, CORSMiddleware) for cls in classes)

    @property
    def paths(self) -> list[str]:
        found = (each.path for each in iter_route_contexts(self.app.routes))
        return list(dict.fromkeys(path or "/" for path in found))

    def has_route(self, path: str, method: str = "GET") -> bool:
        return any(self._routes_for(path, method, self.app.routes))

    def has_own_route(self, path: str, method: str = "GET") -> bool:
        """Whether the app has a route for this very path.

        A catch-all route, as in a single-page application, does not count.
        """
        elsewhere = "/\0" + "".join(path[1:].partition("/")[1:])
        routes = self._routes_for(path, method, self.app.routes)
        return len(routes) > len(self._routes_for(elsewhere, method, routes))

    def _routes_for(self, path: str, method: str, routes: Iterable[BaseRoute]) -> list[BaseRoute]:
        scope: Scope = {"type": "http", "path": path, "method": method, "headers": []}
        return [route for route in routes if route.matches(dict(scope))[0] is Match.FULL]

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[dict[str, Any]]:
        """Run the app's lifespan, which may give state for its requests."""
        async with self.app.router.lifespan_context(self.app) as state:
            yield dict(state or {})
