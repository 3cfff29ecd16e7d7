"""Starts a run by continuing an operation that is parked or has failed."""

from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import select

from holdover.errors import Conflict, NotFound
from holdover.ledger.agent_server import branching, resuming, submitting
from holdover.ledger.agent_server.new_run import NewRun
from holdover.ledger.calls import recorded
from holdover.ledger.requests import controls
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import Locked
from holdover.ledger.state import checkpoints
from holdover.ledger.state.branches import Tree
from holdover.records import Status
from holdover.run_settings import RunSettings


def stopped_operation(new: NewRun) -> Locked | None:
    """Return the thread's last operation if it parked or failed, and this run may continue it."""
    tx, operations, thread = new.tx, tables.operations, new.thread.thread
    last = select(operations.c.operation_id).filter_by(thread=thread)
    found = tx.lock(tx.execute(last.order_by(operations.c.number.desc()).limit(1)).scalars())
    for operation in found:
        fits = new.is_own(operation) and operation.agent == new.assistant.graph_id
        has_stopped = operation.status in (Status.WAITING, Status.FAILED, Status.EXPIRED)
        if fits and has_stopped and not new.command.has_goto:
            return operation
    return None


def answer(new: NewRun, busy: list[Locked]) -> dict[str, Any]:
    """Resume the operation whose questions the run answers, and return the run's row."""
    tx, asker = new.tx, new.command.replies[0].question.operation_id
    operation = tx.operation(asker)
    if resuming.asker_on(tx, new.thread.thread) != asker:
        raise Conflict(resuming.NOTHING_TO_RESUME)
    if operation.agent != new.assistant.graph_id:
        raise Conflict(f"The interrupt is from {operation.agent!r}. Resume with that graph.")
    if new.request.checkpoint_id and not new.is_at_head(Tree(tx, new.thread.thread)):
        raise Conflict("That checkpoint is no longer the thread's latest. Read its state again.")
    if operation.status.finished:  # Only an edit is finished and still has questions.
        tree = Tree(tx, new.thread.thread)
        return submitting.fork(new, tree, branching.node_of(tree, str(tree.heads()[""])))
    if new.command.writes and not (new.is_own(operation) and operation not in busy):
        raise Conflict(
            "A resume may change the state only of its own user's run, and only while that "
            "is interrupted. Send the answer alone."
        )
    made = recorded.of_operation(tx, asker).values() if new.command.has_goto else ()
    if call := next((each for each in made if each.may_have_had_an_effect), None):
        raise Conflict(
            f"The run has called {call.name}, and might do so again after a `goto`. Send the "
            "answer or the `goto` alone."
        )
    if new.request.multitask_strategy != "enqueue":
        new.make_way([each for each in busy if each is not operation], None)
    return continue_operation(new, operation)


def continue_operation(new: NewRun, operation: Locked) -> dict[str, Any]:
    """Resume or retry an operation, and return the run's row."""
    tx, request = new.tx, new.request
    if request.after_seconds:
        tx.change(operation, start_at=tx.after(request.after_seconds))
    if new.command.writes:
        if (head := checkpoints.last_of_thread(tx, operation.thread_id)) is None:
            raise NotFound("The thread has no state to update.")
        checkpoints.add_command(tx, operation.thread_id, head[0], new.command.writes)
    _renew_settings(new, operation)
    row = new.record(operation)
    if new.command.replies or operation.status is Status.WAITING:
        resuming.resume(tx, operation, new.command.replies, request.user, request.by)
    else:
        controls.retry(tx, operation.operation_id, request.user, request.by)
    return row


def _renew_settings(new: NewRun, operation: Locked) -> None:
    """Give the operation the new run's settings.

    Another user, such as an approver, chooses only what their stream shows.
    """
    given = select(tables.inputs).filter_by(operation_id=operation.operation_id)
    stored, settings = new.tx.execute(given).one(), new.settings
    old = RunSettings(**stored.run_settings) if stored.run_settings else None
    context = stored.context or {}
    if new.is_own(operation):
        context |= new.request.context
        is_same_user = new.request.user == operation.user
        kept = {} if old is None or is_same_user else {"auth_user": old.auth_user}
        settings = replace(settings, **kept, passes_pause_at=old and old.passes_pause_at)  # type: ignore[arg-type]
    else:
        old = old or RunSettings(settings.run_id, settings.assistant_id, settings.thread_id)
        shown = {
            "stream_modes": settings.stream_modes,
            "stream_subgraphs": settings.stream_subgraphs,
        }
        settings = replace(old, run_id=settings.run_id, **shown)  # type: ignore[arg-type]
    new.tx.update(
        tables.inputs,
        operation_id=operation.operation_id,
        context=context or None,
        run_settings=asdict(settings),
        stream=True if settings.stream_modes else stored.stream,
    )
