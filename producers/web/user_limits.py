"""Keeps each user to a share of this process: requests a second, requests at once, and streams."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

import token_bucket
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from holdover.config.user_limits import UserLimitsConfig
from holdover.errors import LimitExceeded
from holdover.producers.web import problems

# An idle user may send this many seconds' worth of requests in one burst.
_BURST_SECONDS = 5
_LONGEST_WAIT_SECONDS = 10


class Share:
    """What one user has in use. It lives only while they have a request open."""

    def __init__(self, limits: UserLimitsConfig) -> None:
        self.limits = limits
        self.requests = asyncio.Semaphore(limits.max_concurrent_requests)
        self.large_body = asyncio.Lock()
        self.streams = 0


def share_of(request: Request) -> Share | None:
    """The user's share, or None for a service, an operator or an anonymous request."""
    return getattr(request.state, "share", None)


class UserLimitsMiddleware:
    """Applies the limits per user, so more keys or sessions give nobody a larger share."""

    def __init__(self, app: ASGIApp, limits: UserLimitsConfig) -> None:
        self._app = app
        self._limits = limits
        self._shares = WeakValueDictionary[str, Share]()
        rate = limits.max_requests_per_second
        self._rate = token_bucket.Limiter(rate, rate * _BURST_SECONDS, token_bucket.MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = scope.get("state", {}).get("caller")
        if caller is None or caller.limited_user is None:
            await self._app(scope, receive, send)
            return
        request, answer = Request(scope), self._app
        share = self._shares.setdefault(caller.limited_user, Share(self._limits))
        request.state.share = share
        async with contextlib.AsyncExitStack() as held:
            try:
                self._count(caller.limited_user)
                await _take_slot(share)
                held.callback(share.requests.release)
            except LimitExceeded as refusal:
                answer = problems.of_refusal(request, refusal)
            await answer(scope, receive, releasing(held, send))

    def _count(self, user: str) -> None:
        if not self._rate.consume(user):
            raise LimitExceeded(
                f"A user may make {self._limits.max_requests_per_second:,} requests a second "
                "(max_requests_per_second). Wait a moment, and try again.",
                "max_requests_per_second",
                1,
            )


async def _take_slot(share: Share) -> None:
    try:
        async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
            await share.requests.acquire()
    except TimeoutError:
        raise LimitExceeded(
            f"A user may have {share.limits.max_concurrent_requests:,} requests under way "
            "(max_concurrent_requests). Wait until one has been answered, and try again.",
            "max_concurrent_requests",
            1,
        ) from None


def releasing(held: contextlib.AsyncExitStack, send: Send) -> Send:
    """Wraps `send` to release `held` when the response starts, so a slow reader holds nothing."""

    async def release_and_send(message: Message) -> None:
        if message["type"] == "http.response.start":
            await held.aclose()
        await send(message)

    return release_and_send


async def count_as_stream(request: Request) -> AsyncIterator[None]:
    """A dependency of each route that streams. FastAPI leaves it when the response has ended."""
    if (share := share_of(request)) is None:
        yield
        return
    if share.streams >= share.limits.max_open_streams:
        raise LimitExceeded(
            f"A user may have {share.limits.max_open_streams:,} streams open (max_open_streams). "
            "Close one, and try again.",
            "max_open_streams",
            5,
        )
    share.streams += 1
    try:
        yield
    finally:
        share.streams -= 1
