"""Counts a stream against its user's share, and ends it when the caller's key is revoked.

Any route that may answer for long takes `guard: TheStreamGuard`, and waits through it:

    while page := await guard.while_valid(anext(pages, None)):
        ...

Once `guard.is_revoked`, `while_valid` gives None, and the response should end with no last event.
"""

from collections.abc import AsyncIterator, Awaitable
from typing import Annotated, Protocol, TypeVar

from fastapi import Depends, Request

from holdover.agent_server.access import TheAccess
from holdover.producers.web.auth.revocations import Revocations
from holdover.producers.web.user_limits import count_as_stream

T = TypeVar("T")


class StreamGuard(Protocol):
    is_revoked: bool

    async def while_valid(self, work: Awaitable[T]) -> T | None: ...


class _Irrevocable:
    is_revoked = False

    async def while_valid(self, work: Awaitable[T]) -> T | None:
        return await work


async def _guard(
    request: Request, access: TheAccess, _: Annotated[None, Depends(count_as_stream)]
) -> AsyncIterator[StreamGuard]:
    """Give the request's guard, which lasts until the response has ended."""
    # A job has no key, and the project's `Auth` is asked only when a request begins.
    if request.state.caller is None or access.auth_user:
        yield _Irrevocable()
        return
    revocations: Revocations = request.app.state.revocations
    with revocations.watching(request, request.state.caller) as guard:
        yield guard


TheStreamGuard = Annotated[StreamGuard, Depends(_guard)]
