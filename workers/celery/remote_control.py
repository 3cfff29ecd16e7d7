"""What a worker does on Flower's Shut Down, Grow and Shrink, in place of Celery's own commands."""

import os
import signal
from typing import Any

from celery.worker.control import control_command

from holdover.errors import HoldoverError
from holdover.workers.celery.celery_private import follow_pool_size

# This is well under 65535, past which Celery would prefetch without any limit.
_MOST_SLOTS = 10_000
_Reply = dict[str, str]


def register_commands() -> None:
    control_command()(shutdown)
    for command in (pool_grow, pool_shrink):
        control_command(args=[("n", int)], signature="[N=1]")(command)


def shutdown(state: Any, **_: Any) -> _Reply:
    """Stop as on SIGTERM."""
    os.kill(os.getpid(), signal.SIGTERM)
    return {"ok": f"{state.hostname} is stopping. It hands its jobs back."}


def pool_grow(state: Any, n: int = 1, **_: Any) -> _Reply:
    """Add slots."""
    if state.consumer.pool.limit + n > _MOST_SLOTS:
        return {"error": f"A worker cannot grow past {_MOST_SLOTS} slots. Start another worker."}
    return _resize(state, n)


def pool_shrink(state: Any, n: int = 1, **_: Any) -> _Reply:
    """Take slots away. Running attempts continue."""
    return _resize(state, -n)


def _resize(state: Any, change: int) -> _Reply:
    pool = state.consumer.pool
    slots = pool.limit + change
    if slots < 1:
        return {"error": f"A worker needs at least one slot, and this one has {pool.limit}."}
    try:
        state.app.attempt_host.resize(slots)
    except HoldoverError as error:
        return {"error": str(error)}
    pool.limit = slots
    follow_pool_size(state.consumer, change)
    return {"ok": f"{state.hostname} now has {slots} slot{'' if slots == 1 else 's'}."}
