"""Stores an edit of a thread's state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import select

from holdover.errors import Conflict
from holdover.ledger import lifecycle
from holdover.ledger.agent_server import branching, resuming, runs
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.calls import recorded
from holdover.ledger.sql import tables
from holdover.ledger.sql.agent_server_tables import api_threads
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state import checkpoints
from holdover.ledger.state.branches import Tree
from holdover.ledger.state.checkpoints import CheckpointRow, Stream, WritesRow
from holdover.records import Status


@dataclass(frozen=True)
class Edit:
    agent: str
    values: Any
    namespace: str
    # The thread's latest checkpoint when the edit was worked out, and the one that it builds on.
    head_id: str | None
    start_id: str | None
    checkpoints: Sequence[CheckpointRow]
    writes: Sequence[WritesRow]
    leaves_work: bool
    # True if the edit sends a subgraph to another node, which may have run already.
    steers: bool


def store(tx: Transaction, thread: Thread, edit: Edit, user: str | None, by: str) -> bool:
    """Store an edit, cancelling any parked operation.

    Returns False if the thread has a newer checkpoint by now.
    """
    thread, unfinished = runs.lock_to_change(tx, thread)
    if any(operation.status is not Status.WAITING for operation in unfinished):
        raise Conflict("The thread has a run that has not ended. Wait for it, or cancel it.")
    tree = Tree(tx, thread.thread)
    if tree.heads().get("") != edit.head_id:
        return False
    goes_on = edit.leaves_work and edit.start_id == edit.head_id
    asked = resuming.open_before_edit(tx, thread.thread) if goes_on else []
    lifecycle.cancel_each(tx, unfinished, user=user, by=by)
    made = branching.add_edit(
        tx, thread.thread, edit.agent, user or thread.user, by, "state", edit.values
    )
    resuming.leave_to(tx, made, asked)
    # The edit builds on a copy, so that the calls of the original's step count as abandoned.
    copied: dict[str | None, str] = {}
    if edit.start_id:
        start = branching.node_of(tree, edit.start_id)
        copied[edit.start_id] = branching.branch_off(
            tx, tree, start, made, takes_input=False, user=user, by=by
        )
    _insert(tx, made, edit, copied)
    status = "interrupted" if edit.leaves_work else "idle"
    tx.update(api_threads, thread=thread.thread, resting_status=status)
    tx.update(tables.threads, thread=thread.thread, agent=edit.agent)
    return True


def store_in_subgraph(tx: Transaction, thread: Thread, edit: Edit, user: str | None) -> bool:
    """Store an edit of a subgraph, from which the parked operation will continue.

    Returns False if the subgraph has a newer checkpoint by now.
    """
    _, unfinished = runs.lock_to_change(tx, thread)
    parked = next((each for each in unfinished if each.status is Status.WAITING), None)
    tree = Tree(tx, thread.thread)
    heads = tree.subgraph_heads(parked.operation_id) if parked else {}
    if parked is None or user not in (None, parked.user) or edit.namespace not in heads:
        raise Conflict("A subgraph's state can be updated only while your own run is parked in it.")
    if heads[edit.namespace] != edit.head_id:
        return False
    # The step gets new tasks, which would not find its calls again.
    steps = {edit.start_id}
    if edit.steers:
        steps |= {node.checkpoint_id for node in tree.nodes if node.namespace == edit.namespace}
    for call in recorded.of_operation(tx, parked.operation_id).values():
        if steps.intersection(call.place.steps) and call.may_have_had_an_effect:
            raise Conflict(
                f"The subgraph has called {call.name}, and might do so again after this "
                "update. Resume it first, or update the state of the graph around it."
            )
    _insert(tx, parked, edit, {})
    its = select(tables.inputs.c.run_settings).filter_by(operation_id=parked.operation_id)
    if settings := tx.execute(its).scalar():
        settings |= {"passes_pause_at": edit.checkpoints[-1].checkpoint_id}
        tx.update(tables.inputs, operation_id=parked.operation_id, run_settings=settings)
    return True


def _insert(tx: Transaction, owner: Locked, edit: Edit, copied: Mapping[Any, str]) -> None:
    stream = Stream(owner.thread_id, edit.namespace)
    for row in edit.checkpoints:
        moved = replace(
            row,
            parent_id=copied.get(row.parent_id, row.parent_id),
            base_id=copied.get(row.base_id, row.base_id),
            operation_id=owner.operation_id,
        )
        checkpoints.insert(tx, stream, moved)
    for each in edit.writes:
        at = copied.get(each.checkpoint_id, each.checkpoint_id)
        checkpoints.insert_writes(tx, stream, replace(each, checkpoint_id=at))
