"""A worker's sessions with one server of the older protocol, and whose they are.

Such a session has state, such as a browser's page. It carries one call at a time, because its
questions do not say which call they belong to.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextvars import Context
from dataclasses import dataclass, field

from holdover.config import ServerConfig
from holdover.tasks.concurrency.other_loops import until_blocked
from holdover.tasks.endings.kinds import BackOff, Halted, HandBack
from holdover.tasks.mcp.session import Session

KEPT_IDLE_SECONDS = 600
_PING_AFTER_SECONDS = 5
_CLOSING_SECONDS = 5


@dataclass(frozen=True)
class Caller:
    """The call that wants a session."""

    user: str | None
    thread_id: str
    # The session is not closed to make room for another until this attempt is released.
    attempt: Hashable
    call_id: str
    # The IDs of the calls that its job has sent to this server so far.
    earlier_calls: Callable[[], set[str]]
    # Called if those calls were made in a session that has since been replaced.
    on_replaced: Callable[[], object]
    loop: asyncio.AbstractEventLoop


@dataclass(eq=False)
class _Seat:
    """One of `max_sessions`. It outlasts a session that has to be replaced."""

    owner: tuple[str | None, str | None]
    session: Session | None = None
    holders: set[Hashable] = field(default_factory=set)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    # The loop of the call whose turn it is.
    turn_loop: asyncio.AbstractEventLoop | None = None
    used_at: float = 0
    was_idle: bool = False
    expiry: asyncio.TimerHandle | None = None
    # The calls that were made in this session, and those known to have been made in another.
    served: frozenset[str] = frozenset()
    lost: frozenset[str] = frozenset()


class OlderSessions:
    """The pool of sessions with one server. All methods but `has_lost` must run on one loop."""

    def __init__(self, server: str, settings: ServerConfig) -> None:
        self._server = server
        self._settings = settings
        self._is_shared = settings.sessions == "shared"
        self._seats: list[_Seat] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._is_closed = False
        # Whether the server was last found to speak the older protocol.
        self.are_needed = False

    @property
    def is_in_use(self) -> bool:
        return bool(self._seats)

    @contextlib.asynccontextmanager
    async def lend(
        self, caller: Caller, open_session: Callable[[], Awaitable[Session]]
    ) -> AsyncIterator[Session]:
        """Raises Halted."""
        seat, this_call = self._seat_for(caller), object()
        seat.holders |= {this_call} if self._is_shared else {this_call, caller.attempt}
        if seat.expiry:
            seat.expiry.cancel()
        try:
            await self._take_turn(seat, caller)
            try:
                yield await self._ready(seat, caller, open_session)
            finally:
                seat.used_at = time.monotonic()
                seat.turn.release()
        finally:
            self._let_go(seat, this_call)

    def release(self, attempt: Hashable, *, is_last: bool) -> None:
        """`is_last` says that the owner will make no more calls."""
        for seat in [seat for seat in self._seats if attempt in seat.holders]:
            seat.was_idle = True
            self._let_go(seat, attempt, keep_seconds=0 if is_last else None)

    def has_lost(self, user: str | None, thread_id: str, sent: Callable[[], set[str]]) -> bool:
        """Whether any of a job's calls was made in a session that is gone. Thread-safe."""
        if self._is_shared or not (self.are_needed and (calls := sent())):
            return False
        for seat in list(self._seats):
            if seat.owner == (user, thread_id) and (session := seat.session) and session.is_open:
                return bool(calls - seat.served or calls & seat.lost)
        return True

    async def close(self) -> None:
        self._is_closed = True
        for seat in list(self._seats):
            self._remove(seat)
        await asyncio.gather(*self._closing)

    def _seat_for(self, caller: Caller) -> _Seat:
        owner: tuple[str | None, str | None] = caller.user, caller.thread_id
        if self._is_shared:
            owner = caller.user if self._settings.is_per_user else None, None
        own = [seat for seat in self._seats if seat.owner == owner]
        best = min(own, key=lambda seat: len(seat.holders), default=None)
        if best and not (self._is_shared and best.holders):
            return best
        if len(self._seats) >= self._settings.most_sessions:
            if idle := [seat for seat in self._seats if not seat.holders]:
                self._remove(min(idle, key=lambda seat: seat.used_at))
            elif best:
                return best
            else:
                message = f"Other jobs have all of the max_sessions of the server {self._server!r}."
                raise Halted(BackOff(message, has_tried=False))
        self._seats.append(seat := _Seat(owner))
        return seat

    async def _take_turn(self, seat: _Seat, caller: Caller) -> None:
        """Waits for the session, but backs off if the call that has it is on a blocked loop."""
        try:
            async with until_blocked(
                lambda: None if seat.turn_loop is caller.loop else seat.turn_loop
            ):
                await seat.turn.acquire()
        except TimeoutError:
            message = f"Another call has the session with the server {self._server!r}."
            raise Halted(BackOff(message, has_tried=False)) from None
        seat.turn_loop = caller.loop

    async def _ready(
        self, seat: _Seat, caller: Caller, open_session: Callable[[], Awaitable[Session]]
    ) -> Session:
        earlier = set() if self._is_shared else caller.earlier_calls()
        # If the job has been on another worker meanwhile, the state here is out of date.
        is_outdated = bool(earlier - seat.served - seat.lost)
        if is_outdated or not (seat.session and await _works(seat, seat.session)):
            self._close_session(seat)
            if self._closing:  # A program may hold what its successor needs, such as a profile.
                await asyncio.wait(self._closing, timeout=_CLOSING_SECONDS)
            seat.session = await open_session()
            seat.served, seat.lost = frozenset(), frozenset(earlier)
            if self._is_closed:
                self._close_session(seat)
                raise Halted(HandBack())
            if earlier:
                caller.on_replaced()
        if not self._is_shared:
            seat.served |= {caller.call_id}
        seat.was_idle = False
        assert seat.session is not None
        return seat.session

    def _let_go(self, seat: _Seat, holder: Hashable, keep_seconds: float | None = None) -> None:
        seat.holders.discard(holder)
        if not seat.holders:
            seconds = KEPT_IDLE_SECONDS if keep_seconds is None else keep_seconds
            seconds = seconds if seat.session and seat.session.is_open else 0
            loop = asyncio.get_running_loop()
            seat.expiry = loop.call_later(seconds, self._remove, seat, context=Context())

    def _remove(self, seat: _Seat) -> None:
        if seat.expiry:
            seat.expiry.cancel()
        if seat in self._seats:
            self._seats.remove(seat)
        self._close_session(seat)

    def _close_session(self, seat: _Seat) -> None:
        if seat.session and (closing := seat.session.close()):
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
        seat.session = None


async def _works(seat: _Seat, session: Session) -> bool:
    has_rested = seat.was_idle or time.monotonic() - seat.used_at > _PING_AFTER_SECONDS
    needs_ping = has_rested or session.has_just_failed
    return session.is_open and (not needs_ping or await session.is_still_known())
