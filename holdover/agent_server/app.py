"""The API's application, put together."""

import importlib
import pkgutil

from fastapi import FastAPI

from holdover.agent_server import routes
from holdover.agent_server.server import Server
from holdover.producers.web import problems
from holdover.producers.web.bodies import BodyMiddleware


def create_api(server: Server) -> FastAPI:
    """It does not ask who calls: a request must come with `request.state.access`."""
    app = FastAPI(
        openapi_url=None, redirect_slashes=False, telemetry={"tracing": False, "logs": False}
    )
    app.state.agent_server, app.state.site = server, server.site
    problems.install(app)
    for module in pkgutil.iter_modules(routes.__path__):
        app.include_router(importlib.import_module(f"{routes.__name__}.{module.name}").router)
    app.add_middleware(BodyMiddleware)
    return app
