"""asyncio's private names. No public one tells another thread what a loop is running."""

import asyncio
from contextvars import Context
from types import FrameType


def callback_in(frame: FrameType) -> tuple[asyncio.Handle, Context] | None:
    """The callback and its context, if this is the frame in which a loop runs one."""
    if frame.f_code is not asyncio.Handle._run.__code__:
        return None
    handle = frame.f_locals["self"]
    return handle, handle._context
