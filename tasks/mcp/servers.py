"""The servers that a process has connected to: once for all, or once for each user.

Their sessions live on a loop that runs no graph, so a job reaches its session from any thread,
even while its own code blocks the main loop.
"""

import asyncio
import contextlib
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import AbstractContextManager
from contextvars import Context
from functools import partial
from typing import Any

from mcp import types

from holdover.config import Config
from holdover.ledger.calls.records import Response
from holdover.ledger.connection.database import Database
from holdover.tasks.calls.rounds import Request
from holdover.tasks.concurrency.loops import start_loop, stop_loop
from holdover.tasks.concurrency.other_loops import entered_on, run_on
from holdover.tasks.concurrency.per_user import Closable, PerUser
from holdover.tasks.mcp.credentials import Credentials
from holdover.tasks.mcp.delivery import Delivery
from holdover.tasks.mcp.older_sessions import Caller, OlderSessions
from holdover.tasks.mcp.routes import route_to
from holdover.tasks.mcp.server import Server
from holdover.tasks.mcp.server_tasks import Method, TaskRequest
from holdover.tasks.mcp.session import Session

Loop = asyncio.AbstractEventLoop

_CLOSING_SECONDS = 5


class ServerHandle:
    """A `Server`, for use from any loop. Its methods raise Halted."""

    def __init__(
        self, loop: Loop, use: Callable[[], AbstractContextManager[Server]], shared: Server | None
    ) -> None:
        """`shared` is the server, if all users have the same one and it has been used before."""
        self._loop = loop
        self._use = use
        self._shared = shared
        # These two are set by a listing. `left_out` has the reason for each unusable tool.
        self.is_modern: bool | None = None
        self.left_out: dict[str, str] = {}

    async def tools(self) -> list[types.Tool]:
        """The tools, from a cache while that is recent."""
        return await run_on(self._loop, self._list(anew=False))

    async def list_tools(self) -> list[types.Tool]:
        return await run_on(self._loop, self._list(anew=True))

    @contextlib.asynccontextmanager
    async def session(
        self, caller: Caller, on_response: Callable[[Response], None] = lambda _: None
    ) -> AsyncIterator[Callable[[str, Request], Awaitable[Response]]]:
        """`on_response` is called on the session's loop, so also while the caller's is blocked."""

        async def call(tool: str, request: Request) -> Response:
            on_response(response := await session.call(tool, request))
            return response

        # A session that needs no opening and no lending saves three hops between the loops.
        ready = self._shared and self._shared.shared_session
        async with (
            contextlib.nullcontext(ready)
            if ready
            else entered_on(self._loop, self._session(caller))
        ) as session:
            yield lambda tool, request: run_on(self._loop, call(tool, request))

    async def offers_tasks(self) -> bool:
        async def ask() -> bool:
            with self._use() as server:
                return await server.offers_tasks()

        return await run_on(self._loop, ask())

    async def about_task(
        self, method: Method, task_id: str, params: dict[str, Any], may_send: Callable[[], bool]
    ) -> Response:
        """The outcome is `TASK` while the task continues, and `NOT_RUN` if the request failed."""

        async def send() -> Response:
            request = TaskRequest(method=method, params={"taskId": task_id} | params)
            with self._use() as server:
                return await server.about_task(request, Delivery(may_send))

        return await run_on(self._loop, send())

    async def _list(self, *, anew: bool) -> list[types.Tool]:
        with self._use() as server:
            listing = await (server.list_tools() if anew else server.tools())
        self.is_modern, self.left_out = server.is_modern, listing.left_out
        return listing.tools

    @contextlib.asynccontextmanager
    async def _session(self, caller: Caller) -> AsyncIterator[Session]:
        with self._use() as server:
            async with server.session(caller) as session:
                yield session


class Servers:
    def __init__(
        self, config: Config, database: Database | None = None, main_loop: Loop | None = None
    ) -> None:
        """Only servers with `oauth` need the database."""
        self._config = config
        self._credentials = Credentials(config, database, main_loop)
        self._loop: Loop | None = None
        self._starting = threading.Lock()
        self._is_in_process: dict[str, bool] = {}
        self._shared: dict[tuple[str, Loop], Server] = {}
        self._older: dict[tuple[str, Loop], OlderSessions] = {}
        self._per_user = defaultdict[Loop, PerUser[Server]](PerUser)

    def use(self, name: str, user: str | None) -> AbstractContextManager[ServerHandle]:
        loop = asyncio.get_running_loop() if self.runs_in_process(name) else self._own_loop()
        use, shared = partial(self._use, name, user), self._shared.get((name, loop))
        return contextlib.nullcontext(ServerHandle(loop, use, shared))

    def runs_in_process(self, name: str) -> bool:
        """A server in this process is the user's code, so it runs on the loop of its caller."""
        if self._config.servers[name].target is None:
            return False
        if name not in self._is_in_process:
            self._is_in_process[name] = route_to(name, self._config, None).is_in_process
        return self._is_in_process[name]

    def has_lost_session(
        self, name: str, user: str | None, thread_id: str, sent: Callable[[], set[str]]
    ) -> bool:
        """Whether a job has sent calls to the server in a session that is gone."""
        pools = [older for (server, _), older in list(self._older.items()) if server == name]
        return any(older.has_lost(user, thread_id, sent) for older in pools)

    def release(self, attempt: Hashable, *, is_last: bool) -> None:
        """An attempt has ended, so the sessions that it held are idle."""
        for (_, loop), older in list(self._older.items()):
            if older.is_in_use:
                release = partial(older.release, attempt, is_last=is_last)
                loop.call_soon_threadsafe(release, context=Context())

    def close(self) -> None:
        """Closes all sessions. This blocks, so it must not run on one of their loops."""
        kept: list[tuple[Loop, Closable]] = [*self._per_user.items()]
        kept += [(loop, server) for (_, loop), server in self._shared.items()]
        kept += [(loop, older) for (_, loop), older in self._older.items()]
        closing = [asyncio.run_coroutine_threadsafe(each.close(), loop) for loop, each in kept]
        for future in closing:
            with contextlib.suppress(TimeoutError):
                future.result(_CLOSING_SECONDS)
        if self._loop:
            stop_loop(self._loop)

    def _own_loop(self) -> Loop:
        with self._starting:
            self._loop = self._loop or start_loop("holdover-mcp", runs_jobs=False)
            return self._loop

    def _use(self, name: str, user: str | None) -> AbstractContextManager[Server]:
        def make() -> Server:
            older = self._older.setdefault((name, loop), OlderSessions(name, settings))
            return Server(name, self._config, self._credentials.of(name, user), older)

        loop, settings = asyncio.get_running_loop(), self._config.servers[name]
        if settings.is_per_user:
            return self._per_user[loop].use((name, user), make)
        if (name, loop) not in self._shared:
            self._shared[name, loop] = make()
        return contextlib.nullcontext(self._shared[name, loop])
