"""A server's sessions and its list of tools, shared by the attempts with one credential."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import replace

import httpx2
from mcp import types

from holdover.config import Config
from holdover.errors import ConfigError
from holdover.tasks.concurrency.single_flight import SingleFlight
from holdover.tasks.endings.failures import THEN_RETRY, advice_for, is_passing
from holdover.tasks.endings.kinds import BackOff, Fail, Halted, HandBack, Park
from holdover.tasks.mcp.delivery import Delivery
from holdover.tasks.mcp.responses import describe, innermost
from holdover.tasks.mcp.routes import route_to
from holdover.tasks.mcp.session import Session

LIST_AGAIN_AFTER_SECONDS = 10
_MOST_IDLE_SESSIONS = 16
_MOST_PROCESSES = 8
_DISCOVERIES = 3


class Server:
    """A modern session serves any number of calls at once.

    An older one serves one, because its questions do not say which call they belong to.
    """

    def __init__(self, name: str, config: Config, auth: httpx2.Auth | None) -> None:
        self._name = name
        self._settings = config.server(name)
        self._route = route_to(name, config, auth)
        mode = self._route.mode if self._settings.mode == "auto" else self._settings.mode
        self.is_modern = {"auto": None, "modern": True, "legacy": False}[mode]
        self._shared: Session | None = None
        self._idle: list[Session] = []
        self._is_closed = False
        self._open_first = SingleFlight(self._open_and_keep)
        self._turns = (
            asyncio.Semaphore(_MOST_PROCESSES)
            if self._route.starts_process
            else contextlib.nullcontext()
        )
        self._tools: list[types.Tool] = []
        self._listed_at = float("-inf")
        self.list_tools = SingleFlight(self._list_tools)

    async def tools(self) -> list[types.Tool]:
        """A recent list. Raises Halted."""
        if time.monotonic() - self._listed_at < LIST_AGAIN_AFTER_SECONDS:
            return self._tools
        return await self.list_tools()

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """Raises Halted."""
        if self.is_modern is not False and not (self._shared and self._shared.is_open):
            await self._open_first()
        if self._shared:
            yield self._shared
            return
        async with self._turns:
            session = self._take_idle() or await self._open()
            try:
                yield session
            finally:
                has_room = len(self._idle) < _MOST_IDLE_SESSIONS and not self._is_closed
                if session.is_open and has_room:
                    self._idle.append(session)
                else:
                    session.close()

    async def close(self) -> None:
        self._is_closed = True
        sessions = [*self._idle, *filter(None, [self._shared])]
        await asyncio.gather(*filter(None, [session.close() for session in sessions]))

    def _take_idle(self) -> Session | None:
        while self._idle:
            if (session := self._idle.pop()).is_open:
                return session
            session.close()
        return None

    async def _open_and_keep(self) -> None:
        if self._shared:
            self._shared.close()
        session = await self._open()
        if self._is_closed:  # This outlives the attempts that wanted it, and nobody would close it.
            session.close()
            raise Halted(HandBack())
        self.is_modern = session.is_modern
        if session.is_modern:
            self._shared = session
        else:
            self._idle.append(session)

    async def _open(self) -> Session:
        for tries_left in reversed(range(_DISCOVERIES)):
            opening = Delivery()
            session = await self._connect(opening)
            # The client takes any failed discovery, even a 503, as the sign of an older server.
            stumbled = opening.lacked_token or any(map(is_passing, opening.statuses))
            if session.is_modern or not stumbled or not tries_left:
                break
            session.close()
            await asyncio.sleep(0.5)
        return session

    async def _connect(self, opening: Delivery) -> Session:
        mode = {None: "auto", True: "2026-07-28", False: "legacy"}[self.is_modern]
        session = Session(self._route, mode)
        async with self._explaining(opening):
            await session.open(opening)
            try:
                if self._tools:  # It learns from the list which arguments travel as headers.
                    await session.list_tools(opening)
            except BaseException:
                session.close()
                raise
        return session

    async def _list_tools(self) -> list[types.Tool]:
        listing = Delivery()
        async with self.session() as session:
            try:
                async with self._explaining(listing, has_session=not session.is_modern):
                    tools = await session.list_tools(listing)
            except Halted:
                if not session.is_modern:
                    session.close()
                raise
        if tools != self._tools:
            self._tools = tools
        self._listed_at = time.monotonic()
        return self._tools

    @contextlib.asynccontextmanager
    async def _explaining(
        self, sent: Delivery, *, has_session: bool = False
    ) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(max(self._settings.timeout_seconds, 30)):
                yield
        except Exception as error:
            if isinstance(sent.halt, Park):
                raise Halted(sent.halt) from None
            if sent.halt:
                message = f"Cannot use the MCP server {self._name!r}. {sent.halt.message}"
                raise Halted(replace(sent.halt, message=message)) from None
            cause = innermost(error)
            if isinstance(cause, httpx2.HTTPStatusError):  # The SSE stream was refused.
                sent.statuses.append(cause.response.status_code)
            message = f"Cannot use the MCP server {self._name!r}. {describe(error, sent)}"
            status = sent.status or 0
            session_lost = has_session and status in (400, 404)
            if isinstance(cause, ConfigError):
                raise Halted(Fail(f"{message} {THEN_RETRY}")) from error
            if isinstance(cause, FileNotFoundError | NotADirectoryError | PermissionError):
                raise Halted(Fail(f"{message} Check its command. {THEN_RETRY}")) from error
            if status >= 300 and not is_passing(status) and not session_lost:
                raise Halted(Fail(f"{message} {advice_for(status)}")) from error
            raise Halted(BackOff(message, sent.retry_after_seconds)) from error
