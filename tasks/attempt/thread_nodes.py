"""Tells `thread_owners` about the node whose code is running."""

from collections.abc import Hashable
from dataclasses import replace

from holdover.tasks.attempt.positions import Position, current_call_position, stop_if_stuck
from holdover.tasks.concurrency.thread_owners import Owner, current_owner
from holdover.tasks.replay.paths import task_id_of
from holdover.telemetry.log import log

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
        if owner.is_abandoned:
            log.warning("a thread was ended at its tool call, as its node had stopped unfinished")
        stop_if_stuck(owner, _NODE_ENDS_WITHIN_SECONDS)


def _key_of(position: Position) -> Hashable:
    return position.attempt.lease, position.place.task, position.run
