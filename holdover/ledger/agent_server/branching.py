"""Turns a thread back, so that what runs on it next knows the calls that were left behind.

Each way of doing so is a fork. Where no run follows at once, the fork is an *edit*: an operation
that is complete from the start, and hands what it has abandoned on to the next one.
"""

import uuid
from itertools import takewhile
from typing import Any

from sqlalchemy import select

from holdover.errors import InvalidInput, NotFound, shortened
from holdover.ledger import lifecycle
from holdover.ledger.execution.abandoned import EDIT, reach_of
from holdover.ledger.requests import forking, submissions
from holdover.ledger.requests.submissions import Submission
from holdover.ledger.sql.agent_server_tables import api_threads, runs
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state.branches import Fork, Node, Tree
from holdover.records import EventKind, Result, Status

ROLLED_BACK = "rolled back"
_DONE = {
    "state": "The thread's state was updated.",
    "rollback": "A run was rolled back.",
    "copy": "The thread was copied from another. No call was made anew.",
}


def add_edit(
    tx: Transaction, thread: str, agent: str, user: str | None, by: str, kind: str, values: Any
) -> Locked:
    """Add an edit to a thread, which must have no unfinished operation."""
    name = str(uuid.uuid4())
    given = values if isinstance(values, dict) else {}
    job = Submission(name, agent, given, user, thread, labels={EDIT: kind}, by=by, open_runs={})
    # An operation that is not first on its thread never becomes due.
    edit = submissions.append(tx, job, is_first=False)
    tx.change(edit, result=vars(Result(_DONE[kind], {})))
    lifecycle.move(tx, edit, Status.COMPLETED, EventKind.COMPLETED)
    return edit


def node_of(tree: Tree, checkpoint_id: str) -> Node:
    if (node := next(tree.back_from(checkpoint_id), None)) is None:
        if any(each.checkpoint_id == checkpoint_id for each in tree.nodes):
            raise InvalidInput(
                "That checkpoint is an earlier one of a subgraph. Name one of the graph's own."
            )
        raise NotFound(f"The thread has no checkpoint {shortened(checkpoint_id)!r}.")
    return node


def branch_off(
    tx: Transaction, tree: Tree, start: Node, heir: Locked, *, takes_input: bool, **who: Any
) -> str:
    """Make `heir` continue from a copy of the checkpoint `start`, and return the copy's ID."""
    source = tx.operation(start.operation_id)
    line = takewhile(
        lambda n: n.operation_id == source.operation_id, tree.back_from(start.parent_id)
    )
    is_after_its_end = (
        source.token > 0
        and source.status is Status.COMPLETED
        and start.checkpoint_id == tree.heads().get("")
    )
    made = Fork(
        **_common(tx, tree, source, heir, is_after_its_end=is_after_its_end),
        step=tree.first_step(source.operation_id) + len(list(line)),
        checkpoint_id=start.checkpoint_id,
        copy_id=str(uuid.uuid4()),
        takes_input=takes_input,
    )
    _begin(tx, tree, made, start, **who)
    return str(made.copy_id)


def roll_back(
    tx: Transaction, operation: Locked, heir: Locked | None, user: str | None, by: str
) -> None:
    """Cancel an operation, hide its open runs, and put the state back to where they began.

    The thread is locked. With no `heir`, it is the next operation in line, or else an edit.
    """
    thread, open_runs = str(operation.thread), list(operation.open_runs or ())
    began_after = select(runs.c.after_checkpoint).where(runs.c.run_id.in_(open_runs))
    after = min((each or 0 for each in tx.execute(began_after).scalars()), default=0)
    lifecycle.cancel_each(tx, [operation], user=user, by=by)
    for run_id in open_runs:
        tx.update(runs, run_id=run_id, is_hidden=True, final_status=ROLLED_BACK)
    tx.update(api_threads, thread=thread, resting_status="idle")
    tree = Tree(tx, thread)
    own = [node for node in tree.nodes if node.operation_id == operation.operation_id]
    if not own:
        return
    if heir is None and (following := lifecycle.first_on_thread(tx, thread)):
        heir = tx.operation(following.operation_id)
    heir = heir or add_edit(tx, thread, operation.agent, operation.user, by, "rollback", None)
    if own[0].number <= after and (head := tree.heads(after + 1).get("")):
        branch_off(tx, tree, node_of(tree, head), heir, takes_input=True, user=user, by=by)
        return
    common = _common(tx, tree, operation, heir)
    made = Fork(**common, step=0, checkpoint_id=None, copy_id=None, takes_input=True)
    _begin(tx, tree, made, own[0], user=user, by=by)


def _common(
    tx: Transaction, tree: Tree, source: Locked, heir: Locked, *, is_after_its_end: bool = False
) -> dict[str, Any]:
    """Return the fields that every kind of fork sets alike.

    Once a source has run to its end, the calls that it inherited are settled, so the fork need not
    reach back past it.
    """
    return {
        "operation_id": heir.operation_id,
        "thread_id": heir.thread_id,
        "forked_from": source.operation_id,
        "source_id": source.operation_id,
        "reaches_back_to": source.number if is_after_its_end else _reach(tx, tree, source),
        "fresh_reads": False,
    }


def _reach(tx: Transaction, tree: Tree, source: Locked) -> int:
    """Return the number of the first operation whose calls the fork must know.

    Operations that were only handed down to the source count unless they have been pruned.
    """
    own = tree.forks.get(source.operation_id)
    first = own.reaches_back_to if own else source.number
    furthest = reach_of(tx, tree, source.thread_id, source.operation_id) or first
    earlier = [each for each in forking.lock_from(tx, source, furthest) if each.number < first]
    known = takewhile(lambda each: not each.pruned_at, reversed(earlier))
    return min((each.number for each in known), default=first)


def _begin(tx: Transaction, tree: Tree, made: Fork, to_before: Node, **who: Any) -> None:
    source, heir = tx.operation(made.source_id), tx.operation(made.operation_id)
    since = forking.lock_from(tx, source, made.reaches_back_to)
    affected = [each for each in since if each.number < heir.number]
    forking.refuse_if_pruned(source, affected, "forked")
    # A source that keeps all of its steps keeps its children at work too.
    steps = tree.steps_of(source.operation_id)
    is_whole = source.status is Status.COMPLETED and made.step == max(steps, default=None)
    abandoned = [each for each in affected if each.number >= source.number + is_whole]
    forking.begin(tx, tree, made, to_before, abandoned, **who)
