"""Where the running code's requests go, and so with whose rights."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

import httpx
from starlette.types import ASGIApp

from holdover.errors import Forbidden


@dataclass(frozen=True)
class Door:
    loop: asyncio.AbstractEventLoop
    app: ASGIApp


_find: ContextVar[Callable[[httpx.Request], Door]] = ContextVar("holdover_door")


@contextlib.contextmanager
def leading_to(find: Callable[[httpx.Request], Door]) -> Iterator[None]:
    """Send the enclosed code's requests to the door that `find` gives.

    `find` is called where a request is made, in its context.
    """
    token = _find.set(find)
    try:
        yield
    finally:
        _find.reset(token)


def door_for(request: httpx.Request) -> Door:
    if (find := _find.get(None)) is None:
        raise Forbidden(
            "A client with no address works only in a job, or in the project's app or Auth. Here "
            "Holdover cannot tell whom it acts for. For threads, use LangChain's "
            "ContextThreadPoolExecutor."
        )
    return find(request)
