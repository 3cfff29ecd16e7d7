"""The web application, put together."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from importlib.metadata import version
from importlib.resources import files

from fastapi import Depends, FastAPI
from fastapi.responses import JSONResponse
from fastapi.routing import iter_route_contexts
from fastapi.staticfiles import StaticFiles

from holdover.config import Config
from holdover.producers.web import inbox, problems
from holdover.producers.web.api import debugging, routes, selections, streams
from holdover.producers.web.auth import consent, login, oidc_login
from holdover.producers.web.auth.middleware import AuthMiddleware
from holdover.producers.web.auth.revocations import Revocations
from holdover.producers.web.bodies import BodyMiddleware
from holdover.producers.web.guards import GuardMiddleware
from holdover.producers.web.inbox import questions
from holdover.producers.web.site import Site
from holdover.producers.web.user_limits import UserLimitsMiddleware, count_as_stream
from holdover.telemetry import tracing

_ROUTERS = [
    routes.router,
    debugging.router,
    selections.router,
    login.router,
    *inbox.ROUTERS,
    consent.router,
    oidc_login.router,
]


def create_app(config: Config) -> FastAPI:
    """Raises HoldoverError if the ledger cannot be used."""
    config.environment.require("oidc")
    config.environment.require("user_limits")
    site = Site(config)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with contextlib.closing(site.backend):
            yield
        tracing.flush()  # Uvicorn exits by raising the signal again, which skips exit handlers.

    app = FastAPI(
        title="Holdover",
        version=version("holdover"),
        openapi_url="/api/openapi.json",
        # Both documentation viewers would load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        # FastAPI's spans would hold the secrets of login links and OAuth callbacks.
        telemetry={"tracing": False, "logs": False},
    )
    app.state.site, app.state.revocations = site, Revocations(site)
    problems.install(app)
    for router in _ROUTERS:
        app.include_router(router)
    app.include_router(streams.router, dependencies=[Depends(count_as_stream)])
    app.mount("/static", StaticFiles(packages=[("holdover.producers.web", "static")]))
    # A request passes these from the last to the first.
    app.add_middleware(BodyMiddleware)
    app.add_middleware(UserLimitsMiddleware, config.user_limits)
    app.add_middleware(AuthMiddleware, site)
    app.add_middleware(GuardMiddleware)

    @app.get("/health", tags=["server"])
    async def health() -> dict[str, str]:
        """Whether this process answers. It needs no key."""
        return {"status": "ok"}

    @app.get(
        "/ready", tags=["server"], responses={503: {"description": "The ledger is unreachable"}}
    )
    async def ready() -> JSONResponse:
        """Whether this process can reach the ledger. It needs no key."""
        objection = await asyncio.to_thread(site.why_not_ready)
        return JSONResponse({"status": objection or "ok"}, 503 if objection else 200)

    return app


def own_paths(app: FastAPI) -> re.Pattern[str]:
    """A pattern for the raw, still escaped, paths that have a route or a static file here."""
    static = [f"/static/{each.name}" for each in (files(__package__) / "static").iterdir()]
    routes = [each.path for each in iter_route_contexts(app.routes) if each.methods]
    patterns = ("[^/]+".join(map(re.escape, re.split("{.*?}", p))) for p in static + routes if p)
    return re.compile("|".join(patterns))


def move_inbox(app: FastAPI) -> None:
    """Moves the inbox to /inbox, which leaves `/` to another application."""
    app.state.site.home = "/inbox"
    app.add_api_route("/inbox", questions.inbox, include_in_schema=False)
