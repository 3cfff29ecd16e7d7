"""Starts a run as a new operation: after the thread's last one, or as a fork."""

from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any

from holdover.ledger import lifecycle
from holdover.ledger.agent_server import branching
from holdover.ledger.agent_server.new_run import NewRun
from holdover.ledger.execution.abandoned import EDIT
from holdover.ledger.fleet import restores
from holdover.ledger.requests import forking, submissions
from holdover.ledger.requests.submissions import Submission, Timing
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import Locked
from holdover.ledger.state import checkpoints
from holdover.ledger.state.branches import Node, Tree, forks_on
from holdover.records import Status


def add(new: NewRun, busy: list[Locked]) -> dict[str, Any]:
    """Submit the run as a new operation, and return the run's row."""
    overtaken = not_yet_due(new) if new.request.multitask_strategy == "enqueue" else []
    new.unfinished = [each for each in new.unfinished if each not in overtaken]
    for each in overtaken:
        lifecycle.hold_back(new.tx, each)
    operation = _submit(new, new.request.input)
    for each in overtaken:
        submissions.put_last(new.tx, each)
    if overtaken:
        lifecycle.release_successor(new.tx, new.thread.thread)
    if new.request.multitask_strategy != "enqueue":
        new.make_way(busy, operation)
    parked = [each for each in new.unfinished if each.status is Status.WAITING]
    lifecycle.cancel_each(new.tx, parked, **new.who, replaced_by=operation.operation_id)
    return new.record(operation)


def not_yet_due(new: NewRun) -> list[Locked]:
    """Return the delayed runs that would start later than this one, which it overtakes."""
    tx, own_start = new.tx, new.tx.after(new.request.after_seconds)
    return [
        each
        for each in new.unfinished
        if each.open_runs
        and not each.token
        and each.start_at
        and each.start_at > own_start
        # Overtaking renumbers an operation, and forks and restores know it by its number.
        and each.operation_id not in forks_on(tx, each.thread_id)
        and restores.affecting(tx, each.operation_id) is None
    ]


def fork(new: NewRun, tree: Tree, start: Node) -> dict[str, Any]:
    """Submit the run as a fork from the checkpoint `start`, and return the run's row."""
    tx, takes_input = new.tx, new.request.input is not None
    given = new.request.input if takes_input else forking.input_of(tx, start.operation_id)
    operation = _submit(new, given)
    lifecycle.cancel_each(tx, new.unfinished, **new.who, replaced_by=operation.operation_id)
    copy_id = branching.branch_off(tx, tree, start, operation, takes_input=takes_input, **new.who)
    # As in LangGraph, a run does not pause at the checkpoint that it continues from.
    if not takes_input:
        early = {
            each.ask.content_digest: [each.action, each.content, *new.who.values()]
            for each in new.command.replies
        }
        settings = asdict(replace(new.settings, passes_pause_at=copy_id, early_answers=early))
        tx.update(tables.inputs, operation_id=operation.operation_id, run_settings=settings)
    checkpoints.add_command(tx, operation.thread_id, copy_id, new.command.writes)
    return new.record(operation)


def _submit(new: NewRun, given: Any) -> Locked:
    request, assistant, settings = new.request, new.assistant, new.settings
    delay = timedelta(seconds=request.after_seconds)
    context = assistant.config.get("configurable", {}) | assistant.context | request.context
    job = Submission(
        request.run_id,
        assistant.graph_id,
        given,
        request.user or new.thread.user,
        new.thread.thread,
        context or None,
        timing=Timing(delay, None) if delay else None,
        traceparent=request.traceparent,
        labels={EDIT: "goto"} if new.command.has_goto else None,
        stream=bool(settings.stream_modes),
        by=request.by,
        run_settings=asdict(settings),
        open_runs={},
    )
    is_first = all(each.status.finished for each in new.unfinished)
    return submissions.append(new.tx, job, is_first=is_first)
