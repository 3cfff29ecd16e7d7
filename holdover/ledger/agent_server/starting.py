"""Starts a run: as a new operation, as a fork, or by continuing a parked or failed operation."""

from collections.abc import Mapping
from typing import Any

from holdover.errors import Conflict, InvalidInput
from holdover.ledger.agent_server import (
    assistants,
    branching,
    continuing,
    runs,
    submitting,
    threads,
)
from holdover.ledger.agent_server.new_run import Command, NewRun, RunRequest, metadata_of
from holdover.ledger.agent_server.records import Run, Thread
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.requests import backlog
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state.branches import Tree
from holdover.records import Status


def start(
    tx: Transaction,
    request: RunRequest,
    scope: Scope | None = None,
    command: Command | None = None,
    limit: BacklogLimit | None = None,
) -> Run:
    """Start a run whose `run_id` is new. `scope` says which threads the caller may reach."""
    assistant = assistants.get(tx, request.assistant_id, Scope())
    about = metadata_of(assistant)
    thread, is_new = _thread_for(tx, request, scope or Scope(), about)
    thread, unfinished = (thread, []) if is_new else runs.lock_to_change(tx, thread)
    begun = _begin(NewRun(tx, request, command or Command(), assistant, thread, unfinished))
    if thread.agent != assistant.graph_id:
        tx.update(tables.threads, thread=thread.thread, agent=assistant.graph_id)
    threads.merge_into_locked(tx, thread, about)
    backlog.enforce(tx, limit)
    fields = {name: begun.get(name) for name in Run.__dataclass_fields__}
    return Run(**fields | {"thread_id": thread.thread_id, "status": "pending"})  # type: ignore[arg-type]


def _thread_for(
    tx: Transaction, request: RunRequest, scope: Scope, about: Mapping[str, str]
) -> tuple[Thread, bool]:
    if request.makes_thread:
        metadata = {**request.metadata, **about}
        made = threads.create(
            tx, request.thread_id, request.user, metadata, is_temporary=request.is_temporary
        )
        if made:
            return made, True
    return threads.get(tx, request.thread_id, scope), False


def _begin(new: NewRun) -> dict[str, Any]:
    """Decide what the run becomes, and return its row."""
    tx, request = new.tx, new.request
    busy = [each for each in new.unfinished if each.status is not Status.WAITING]
    if busy and request.multitask_strategy == "reject":
        raise Conflict(
            "The thread has a run that has not ended. Wait for it, or choose another "
            "multitask_strategy."
        )
    if new.command.replies:
        return continuing.answer(new, busy)
    if request.input is not None and request.checkpoint_id is None:
        return submitting.add(new, busy)
    tree, waits = Tree(tx, new.thread.thread), request.multitask_strategy == "enqueue"
    is_behind = waits and busy != submitting.not_yet_due(new)
    if request.input is not None and new.is_at_head(tree) and not is_behind:
        return submitting.add(new, busy)
    if busy and waits:
        raise Conflict(
            "A run that continues from a checkpoint cannot wait behind another. Wait until "
            "that has ended, or choose the multitask_strategy 'interrupt'."
        )
    if busy:
        new.make_way(busy, None)
        tree = Tree(tx, new.thread.thread)
    if (
        request.input is None
        and new.is_at_head(tree)
        and (stopped := continuing.stopped_operation(new))
    ):
        return continuing.continue_operation(new, stopped)
    start_id = request.checkpoint_id or tree.heads().get("")
    if start_id is None:
        raise InvalidInput("The thread has no state to continue from. Give the run an input.")
    return submitting.fork(new, tree, branching.node_of(tree, start_id))
