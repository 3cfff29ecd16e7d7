"""Counts a stream against its user's share, and ends it when the caller's key is revoked.

Any route that may answer for long takes `guard: TheStreamGuard`, and waits through it:

    while page := await guard.while_valid(anext(pages, None)):
        ...

Once `guard.is_revoked`, `while_valid` gives None, and the response should end with no last event.
"""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request

from holdover.producers.web.auth.revocations import Access as StreamGuard
from holdover.producers.web.auth.revocations import Revocations
from holdover.producers.web.user_limits import count_as_stream

__all__ = ["StreamGuard", "TheStreamGuard"]


async def _guard(
    request: Request, _: Annotated[None, Depends(count_as_stream)]
) -> AsyncIterator[StreamGuard]:
    """FastAPI leaves it when the response has ended."""
    revocations: Revocations = request.app.state.revocations
    with revocations.watching(request, request.state.caller) as guard:
        yield guard


TheStreamGuard = Annotated[StreamGuard, Depends(_guard)]
