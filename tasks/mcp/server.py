"""A server's protocol and its list of tools, shared by the attempts with one credential."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import replace

import httpx2
from mcp import MCPError, types
from pydantic import ValidationError

from holdover.config import Config
from holdover.errors import ConfigError
from holdover.ledger.calls.records import Response
from holdover.tasks.concurrency.single_flight import SingleFlight
from holdover.tasks.endings.failures import THEN_RETRY, advice_for, is_passing
from holdover.tasks.endings.kinds import BackOff, Fail, Halted, HandBack, Park
from holdover.tasks.mcp import server_tasks
from holdover.tasks.mcp.delivery import Delivery
from holdover.tasks.mcp.lenient import Unusable
from holdover.tasks.mcp.older_sessions import Caller, OlderSessions
from holdover.tasks.mcp.responses import describe, innermost
from holdover.tasks.mcp.routes import route_to
from holdover.tasks.mcp.session import Listing, Session
from holdover.telemetry.log import log

LIST_AGAIN_AFTER_SECONDS = 10
LEAST_START_SECONDS = 30
_DISCOVERIES = 3
# After this long the client gives a discovery up, and greets the server as an older one.
DISCOVERY_SECONDS = 10
_CANNOT_START = (FileNotFoundError, NotADirectoryError, PermissionError)
_PERMANENT_CODES = (
    types.PARSE_ERROR,
    types.INVALID_REQUEST,
    types.METHOD_NOT_FOUND,
    types.INVALID_PARAMS,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
)


class Server:
    """Keeps one session to list the tools. With a modern server, all calls share that session."""

    def __init__(
        self, name: str, config: Config, auth: httpx2.Auth | None, older: OlderSessions
    ) -> None:
        self._name = name
        self._settings = config.server(name)
        self._route = route_to(name, config, auth)
        self._mode = self._route.mode if self._settings.mode == "auto" else self._settings.mode
        self.is_modern = {"auto": None, "modern": True, "legacy": False}[self._mode]
        self._older = older
        self._own: Session | None = None
        self._is_closed = False
        # Whether a second copy of the program would not start, as when it locks a file or a port.
        self._runs_alone = False
        self._reopen = SingleFlight(self._open_and_keep)
        self._listing = Listing([], {})
        self._listed_at = float("-inf")
        self.list_tools = SingleFlight(self._list_tools)

    async def tools(self) -> Listing:
        """The tools, from a cache while that is recent. Raises Halted."""
        if time.monotonic() - self._listed_at < LIST_AGAIN_AFTER_SECONDS:
            return self._listing
        return await self.list_tools()

    @contextlib.asynccontextmanager
    async def session(self, caller: Caller) -> AsyncIterator[Session]:
        """Raises Halted."""
        if self.is_modern is not False and (own := await self._own_session()).is_modern:
            yield own
            return
        async with self._older.lend(caller, self._open_for_a_job) as session:
            yield session

    @property
    def shared_session(self) -> Session | None:
        """The open session that serves all calls, if there is one. Any thread may read this."""
        own = self._open_own_session()
        return own if own and own.is_modern else None

    async def offers_tasks(self) -> bool:
        """Raises Halted."""
        if not (self._route.over_http and (own := await self._own_session()).is_modern):
            return False
        async with self._explaining(asking := Delivery()):
            return await own.offers_tasks(asking)

    async def about_task(self, request: server_tasks.TaskRequest, sending: Delivery) -> Response:
        """Raises Halted."""
        if not (own := await self._own_session()).is_modern:
            return server_tasks.lost("It now speaks an older protocol.")
        return await own.about_task(request, sending, self._settings.timeout_seconds)

    async def close(self) -> None:
        self._is_closed = True
        if self._own and (closing := self._own.close()):
            await closing

    def _open_own_session(self) -> Session | None:
        own = self._own
        return own if own and own.is_open and own.is_modern == self.is_modern else None

    async def _own_session(self) -> Session:
        return self._open_own_session() or await self._reopen()

    async def _open_and_keep(self) -> Session:
        if self._own:
            self._own.retire()
        session = await self._open()
        if self._is_closed:  # The server was closed meanwhile, so nothing else would close it.
            session.close()
            raise Halted(HandBack())
        self._own = session
        return session

    async def _open_for_a_job(self) -> Session:
        try:
            session = await self._open()
        except Halted:
            if self._route.over_http or not (own := self._open_own_session()) or own.is_modern:
                raise
            self._own, self._runs_alone = None, True
            return own  # This session has only listed tools, so it holds nobody's state.
        if self._open_own_session():
            self._runs_alone = False
        return session

    async def _open(self) -> Session:
        if self._mode != "auto":
            mode = "legacy" if self._mode == "legacy" else "2026-07-28"
            session = await self._connect(mode, Delivery())
        elif self.is_modern is False:
            session = await self._open_as_before()
        else:
            session = await self._discover()
        self.is_modern = session.is_modern
        self._older.are_needed = not session.is_modern
        return session

    async def _open_as_before(self) -> Session:
        try:
            return await self._connect("legacy", opening := Delivery())
        except Halted as halted:
            if opening.halt or not isinstance(halted.halt, Fail):
                raise
        return await self._discover()  # The server may have been upgraded.

    async def _discover(self) -> Session:
        for tries_left in reversed(range(_DISCOVERIES)):
            began = time.monotonic()
            try:
                session = await self._connect("auto", opening := Delivery())
            except Halted as halted:
                if tries_left and isinstance(halted.halt, Fail) and self._has_timed_out(began):
                    continue
                # Some older programs exit, or hang, unless the first message is `initialize`.
                cause = halted.__cause__ and innermost(halted.__cause__)
                if self._route.over_http or isinstance(cause, (ConfigError, *_CANNOT_START)):
                    raise
                return await self._connect("legacy", Delivery())
            # The client takes any failed discovery, even a 503, as the sign of an older server.
            stumbled = opening.lacked_token or any(map(is_passing, opening.statuses))
            if session.is_modern or not (stumbled or self._has_timed_out(began)) or not tries_left:
                break
            session.close()
            await asyncio.sleep(0.5)
        return session

    def _has_timed_out(self, began: float) -> bool:
        """Over HTTP a timeout does not show an older server, as either side may have stalled."""
        return self._route.over_http and time.monotonic() - began >= DISCOVERY_SECONDS

    async def _connect(self, mode: str, opening: Delivery) -> Session:
        session = Session(self._route, mode)
        async with self._explaining(opening):
            await session.open(opening)
            try:
                # The client learns from the list which arguments travel as headers.
                if session.is_modern and self._listing.tools:
                    await session.list_tools(opening)
            except BaseException:
                session.close()
                raise
        return session

    async def _list_tools(self) -> Listing:
        was_open = self._open_own_session() is not None
        if self._runs_alone and self._older.is_in_use and not was_open:
            return self._listing
        session, sent = await self._own_session(), Delivery()
        try:
            listing = await self._list_on(session, sent)
        except Halted:
            # The server may have lost the session, or changed its protocol.
            if not was_open or session.is_open:
                raise
            listing = await self._list_on(await self._own_session(), Delivery())
        for tool, why in listing.left_out.items() - self._listing.left_out.items():
            log.warning("a tool is left out", server=self._name, tool=tool, reason=why)
        if listing != self._listing:
            self._listing = listing
        self._listed_at = time.monotonic()
        return self._listing

    async def _list_on(self, session: Session, sent: Delivery) -> Listing:
        try:
            async with self._explaining(sent):
                return await session.list_tools(sent)
        except Halted:
            is_explained = sent.halt or is_passing(sent.status or 0)
            if not is_explained and not (session.is_open and await session.is_still_known()):
                session.retire()
            raise

    @contextlib.asynccontextmanager
    async def _explaining(self, sent: Delivery) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(max(self._settings.timeout_seconds, LEAST_START_SECONDS)):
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
            if isinstance(cause, _CANNOT_START):
                raise Halted(Fail(f"{message} Check its command. {THEN_RETRY}")) from error
            if status >= 300 and not is_passing(status):
                raise Halted(Fail(f"{message} {advice_for(status)}")) from error
            if status < 300 and _is_permanent(cause):
                raise Halted(Fail(f"{message} {THEN_RETRY}")) from error
            raise Halted(BackOff(message, sent.retry_after_seconds)) from error


def _is_permanent(cause: BaseException) -> bool:
    if isinstance(cause, MCPError):
        return cause.code in _PERMANENT_CODES
    # The client has no class for a version that it does not speak.
    is_foreign = isinstance(cause, RuntimeError) and "protocol version" in str(cause)
    return is_foreign or isinstance(cause, ConfigError | Unusable | ValidationError)
