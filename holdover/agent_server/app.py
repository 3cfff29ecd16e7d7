"""The API's application. It authenticates nobody: each request comes with its `Access`."""

import asyncio
import contextlib
import dataclasses
import importlib
import pkgutil
from functools import partial
from typing import Any

from fastapi import APIRouter, FastAPI
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from holdover.agent_server import configurable_headers, routes
from holdover.agent_server.access import ACCESS, PROJECT, Access
from holdover.agent_server.loopback import doors
from holdover.agent_server.project_auth import ProjectAuth
from holdover.agent_server.server import Server
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.producers.web import problems
from holdover.producers.web.auth.revocations import Revocations
from holdover.producers.web.bodies import BodyMiddleware
from holdover.producers.web.guards import GuardMiddleware
from holdover.producers.web.site import Site
from holdover.tasks.agents.auth_user import AuthUser
from holdover.tasks.endings.results import plain


def routers() -> list[APIRouter]:
    names = (f"{routes.__name__}.{each.name}" for each in pkgutil.iter_modules(routes.__path__))
    return [importlib.import_module(name).router for name in names]


class Api:
    def __init__(self, site: Site) -> None:
        """Raises ConfigError if the project's `Auth` cannot be used."""
        self.site, self.server = site, Server(site)
        project = site.config.langgraph
        assert project
        self.http = project.http
        as_project = partial(self.acting_as, PROJECT)
        self.auth = ProjectAuth(site.config, project.auth, as_project) if project.auth else None
        self.app = FastAPI(
            openapi_url=None, redirect_slashes=False, telemetry={"tracing": False, "logs": False}
        )
        self.app.state.agent_server, self.app.state.revocations = self.server, Revocations(site)
        problems.install(self.app)
        for router in routers():
            self.app.include_router(router)
        self.app.add_middleware(BodyMiddleware)
        self.app.add_middleware(GuardMiddleware)

    async def answer(self, access: Access, scope: Scope, receive: Receive, send: Send) -> None:
        headers = configurable_headers.chosen(self.http.configurable_headers, Headers(scope=scope))
        scope[ACCESS] = dataclasses.replace(access, headers=headers) if headers else access
        scope[problems.PLAIN_JSON] = True
        # BodyMiddleware takes a large body only from a request that has this.
        scope.setdefault("state", {}).setdefault("caller", None)
        with self.acting_as(access):
            await self.app(scope, receive, send)

    def acting_as(self, access: Access) -> contextlib.AbstractContextManager[None]:
        """Inside it, `get_client()` with no address has these rights."""
        door = doors.Door(asyncio.get_running_loop(), partial(self.answer, access))
        return doors.leading_to(lambda _: door)

    def access_of_user(self, name: str, by: str, *, is_limited: bool = True) -> Access:
        """Return the rights of a key that acts for a user.

        The project's handlers can only narrow them.
        """
        handlers = self.auth.handlers_for(AuthUser({"identity": name})) if self.auth else None
        limit = self._limit(name) if is_limited else None
        return Access(name, by, is_confined=True, limit=limit, handlers=handlers)

    def access_of_auth_user(self, user: AuthUser) -> Access:
        assert self.auth
        name, fields = user.identity, dict[str, Any](plain(dict(user.items())))
        # One identity often stands for all who share a token, so the default limits would hurt.
        is_limited = "user_limits" in self.site.config.model_fields_set
        limit, handlers = self._limit(name) if is_limited else None, self.auth.handlers_for(user)
        return Access(name, name, auth_user=fields, limit=limit, handlers=handlers)

    def access_of_job(self, user: str | None, auth_user: dict[str, Any] | None, by: str) -> Access:
        """Return a job's rights, which are no more than those of whoever began it."""
        if auth_user and self.auth:
            return dataclasses.replace(self.access_of_auth_user(AuthUser(auth_user)), by=by)
        name = auth_user["identity"] if auth_user else user
        return Access(None, by) if name is None else self.access_of_user(name, by)

    def _limit(self, user: str) -> BacklogLimit:
        return BacklogLimit(user, self.site.config.user_limits.max_unfinished_jobs)
