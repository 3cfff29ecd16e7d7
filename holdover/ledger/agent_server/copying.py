"""Copies a thread: its present state, the steps that led to it, and the record of its calls."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Row, Table, select

from holdover.digest import digest
from holdover.ledger.agent_server import branching, resuming, runs, threads
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.requests import forking
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state import pieces
from holdover.ledger.state.branches import Fork, Tree


def copy(
    tx: Transaction,
    original: Thread,
    thread_id: str,
    metadata: dict[str, Any],
    user: str | None,
    by: str,
) -> None:
    """Copy a thread so that the copy needs nothing of the original, which may be deleted."""
    runs.lock_unfinished(tx, original.thread)
    owner = user or original.user
    made = threads.create(tx, thread_id, owner, metadata)
    assert made is not None
    tree = Tree(tx, original.thread)
    if (head_id := tree.heads().get("")) is None:
        return
    source = tx.operation(branching.node_of(tree, head_id).operation_id)
    everything = forking.lock_from(tx, source, 0)
    edit = branching.add_edit(tx, made.thread, source.agent, owner, by, "copy", None)
    fork = Fork(
        operation_id=edit.operation_id,
        thread_id=made.thread,
        forked_from=source.operation_id,
        source_id=source.operation_id,
        step=0,
        reaches_back_to=edit.number,
        checkpoint_id=None,
        copy_id=None,
        takes_input=False,
        fresh_reads=False,
    )
    tx.insert(tables.forks, **vars(fork))
    _copy_state(tx, tree, original.thread, edit)
    _copy_calls(tx, original.thread, edit)
    # Calls that were pruned or never recorded cannot be copied, so a repeat needs approval.
    details = select(tables.inputs.c.has_unrecorded_calls).join(tables.operations)
    unrecorded = tx.execute(details.where(tables.operations.c.thread == original.thread)).scalars()
    if any(unrecorded) or any(each.pruned_at for each in everything):
        tx.update(tables.inputs, operation_id=edit.operation_id, has_unrecorded_calls=True)
    tx.update(tables.threads, thread=made.thread, agent=source.agent)
    resuming.leave_to(tx, edit, resuming.open_before_edit(tx, original.thread))


def _copy_state(tx: Transaction, tree: Tree, thread: str, edit: Locked) -> None:
    """Copy the live checkpoints and their writes.

    Subgraphs that are filed under a task are left out, as a run on the copy gets new tasks.
    """
    live = tree.live_branch()
    for table in (tables.checkpoints, tables.task_writes):
        columns = [column for column in table.c if column.name != "number"]
        found = select(*columns).where(
            table.c.thread_id == thread, ~table.c.namespace.contains(":")
        )
        for row in tx.execute(found.order_by(*table.primary_key)).all():
            if row.namespace or row.checkpoint_id in live:
                own = {"operation_id": edit.operation_id} if "operation_id" in table.c else {}
                body = pieces.store(tx, edit.thread_id, *pieces.load(tx, thread, [row.body]))
                _insert(tx, table, row, own | {"thread_id": edit.thread_id, "body": body})
    for row in tx.execute(select(tables.leaked_secrets).filter_by(thread_id=thread)).all():
        _insert(tx, tables.leaked_secrets, row, {"thread_id": edit.thread_id})


def _copy_calls(tx: Transaction, thread: str, edit: Locked) -> None:
    """Copy each call with its origin, as a fork inherits it."""

    def renamed(call_id: str) -> str:
        return f"c_{digest(edit.operation_id, call_id)}"

    theirs = select(tables.calls).select_from(tables.calls.join(tables.operations))
    theirs = theirs.where(tables.operations.c.thread == thread)
    for call in tx.execute(theirs).all():
        own = {
            "call_id": renamed(call.call_id),
            "operation_id": edit.operation_id,
            "place": call.place | {"within": list(map(renamed, call.place.get("within", ())))},
            "origin_operation_id": call.origin_operation_id or call.operation_id,
            "origin_call_id": call.origin_call_id or call.call_id,
        }
        _insert(tx, tables.calls, call, own)
    sent = select(tables.rounds).where(
        tables.rounds.c.call_id.in_(theirs.with_only_columns(tables.calls.c.call_id))
    )
    for each in tx.execute(sent).all():
        _insert(tx, tables.rounds, each, {"call_id": renamed(each.call_id)})


def _insert(
    tx: Transaction, table: Table, row: Row[*tuple[Any, ...]], changes: Mapping[str, Any]
) -> None:
    tx.insert(table, **{**row._asdict(), **changes})
