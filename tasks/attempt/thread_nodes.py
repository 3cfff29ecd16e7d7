"""Tells `thread_owners` about the node whose code is running."""

import asyncio
from collections.abc import Hashable
from contextvars import Context
from dataclasses import replace

from holdover.tasks.attempt.positions import Position, current_call_position
from holdover.tasks.concurrency.loops import start_on
from holdover.tasks.concurrency.thread_owners import Owner, current_owner
from holdover.tasks.endings.kinds import Park
from holdover.tasks.replay.paths import task_id_of

_NODE_ENDS_WITHIN_SECONDS = 1


class ThreadNodes:
    def current(self) -> Hashable | None:
        position = current_call_position()
        return position and _key_of(position)

    def new_owner(self) -> Owner[Position] | None:
        if (position := current_call_position()) is None:
            return current_owner.get()
        owner = Owner(_key_of(position), position)
        # A series of its own keeps the thread's calls from changing the IDs of the node's calls.
        owner.position = replace(position, owner=owner, series=f"{position.series}/thread")
        position.attempt.thread_owners.add(task_id_of(position.place.task), owner)
        return owner

    def on_thread_halted(self, owner: Owner[Position]) -> None:
        if position := owner.position:
            Context().run(start_on, position.attempt.services.loop, _stop_if_stuck(owner))


def _key_of(position: Position) -> Hashable:
    return position.attempt.lease, position.place.task, position.run


async def _stop_if_stuck(owner: Owner[Position]) -> None:
    """A node that waits for a halted thread's result on a queue or an event would wait forever."""
    await asyncio.sleep(_NODE_ENDS_WITHIN_SECONDS)
    if position := owner.position:
        attempt = position.attempt
        await attempt.calls.finish()
        if owner.position and attempt.halts.reasons:
            attempt.stop(Park([]))  # An empty Park leaves the ending to the halts before it.
