"""What people look at.

`user` limits a view to what is theirs, and has secrets redacted. No user means the operator.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypedDict

from sqlalchemy import Row, Select, bindparam, func, select, tuple_

from holdover.labels import Labels, as_texts, from_texts
from holdover.ledger import delays
from holdover.ledger.calls import recorded
from holdover.ledger.open_questions import IS_OPEN, IS_OPEN_UNINDEXED
from holdover.ledger.questions import answers
from holdover.ledger.questions.asking import (
    TO_SHOW,
    WITH_THEIR_OPERATIONS,
    shown_to,
    to_question,
)
from holdover.ledger.sql import bulk, listings, tables
from holdover.ledger.sql.tables import events, forks, inboxes, operations, workers
from holdover.ledger.sql.transaction import Transaction, no_such_operation
from holdover.ledger.state import leaked_secrets, redaction
from holdover.records import (
    MOST_CHILDREN_LISTED,
    Event,
    Failure,
    Operation,
    Question,
    Result,
    Status,
    UnknownCall,
    Usage,
    Wait,
)

# No label holds a line break.
_LABELS = select(func.aggregate_strings(tables.labels.c.label, "\n")).where(
    tables.labels.c.number == operations.c.number
)
_OPERATIONS = (
    select(
        operations,
        *delays.WORKER_COLUMNS,
        *forks.c["forked_from", "step"],
        _LABELS.scalar_subquery().label("labels"),
        leaked_secrets.LEAKY_THREAD,
    )
    .outerjoin(workers, workers.c.worker_id == operations.c.worker_id)
    .outerjoin(forks, forks.c.operation_id == operations.c.operation_id)
)
_BY_ID = _OPERATIONS.where(operations.c.operation_id == bindparam("id"))
_QUESTION_ORDER = ("asked_at", "number", "question_id")


class Selection(TypedDict):
    """A filter on operations. A key that is None matches all."""

    labels: Labels
    status: Status | None
    agent: str | None
    thread: str | None
    user: str | None


def operation(
    tx: Transaction, operation_id: str, user: str | None = None, *, as_stored: bool = False
) -> Operation:
    rows = tx.execute(_BY_ID, {"id": operation_id}).all()
    if rows and user in (None, rows[0].user):
        return (_as_stored if as_stored else _operations)(tx, rows, user)[0]
    raise no_such_operation(operation_id)


def newest_operations(
    tx: Transaction,
    *,
    limit: int,
    user: str | None = None,
    status: Status | None = None,
    agent: str | None = None,
    thread: str | None = None,
    before: str | None = None,
    changed_since: datetime | None = None,
    labels: Labels | None = None,
    id_contains: str | None = None,
    parent: str | None = None,
) -> list[Operation]:
    """Return a page of operations. `before` is the ID of the previous page's last one."""
    selection = Selection(labels=labels or {}, status=status, agent=agent, thread=thread, user=user)
    below = None if before is None else _row(tx, before, user).number
    found = numbers(tx, selection, below, limit, changed_since, id_contains, parent)
    return numbered(tx, found, user)


def numbers(
    tx: Transaction,
    selection: Selection,
    below: int | None,
    limit: int,
    changed_since: datetime | None = None,
    id_contains: str | None = None,
    parent: str | None = None,
) -> Sequence[int]:
    """Return the numbers of a page of the selected operations, newest first."""
    given = {**selection, "parent": parent}
    columns = {name: value for name, value in given.items() if isinstance(value, str)}
    labelled = as_texts(selection["labels"])
    return listings.newest(
        tx,
        columns,
        below=below,
        changed_since=changed_since,
        limit=limit,
        labelled=labelled,
        id_contains=id_contains,
    )


def numbered(tx: Transaction, wanted: Sequence[int], user: str | None) -> list[Operation]:
    """Return the operations with these numbers, newest first."""
    found = _OPERATIONS.where(operations.c.number.in_(wanted))
    return _operations(tx, tx.execute(found.order_by(operations.c.number.desc())).all(), user)


def named(
    tx: Transaction, operation_ids: Sequence[str], user: str | None, *, as_stored: bool = False
) -> list[Operation]:
    """Return these operations in the order given. The caller must be allowed to see them."""
    found = _OPERATIONS.where(bulk.among(tx, operations.c.operation_id, operation_ids))
    read = (_as_stored if as_stored else _operations)(tx, tx.execute(found).all(), user)
    by_id = {each.operation_id: each for each in read}
    return [by_id[name] for name in operation_ids]


def label_names(tx: Transaction, of_numbers: Sequence[int]) -> set[str]:
    found = select(tables.labels.c.label).where(tables.labels.c.number.in_(of_numbers))
    return set(from_texts(tx.execute(found.distinct()).scalars()))


def history(
    tx: Transaction, operation_id: str, user: str | None = None, after: int = 0
) -> list[Event]:
    its = _row(tx, operation_id, user)
    wanted = select(events).where(events.c.operation_id == operation_id, events.c.number > after)
    found = [Event(*row) for row in tx.execute(wanted.order_by(events.c.number))]
    if user is None:
        return found
    hiding = leaked_secrets.environment(tx, its)
    return [redaction.of_event(each, hiding) for each in found]


def open_questions(
    tx: Transaction, *, limit: int, user: str | None = None, after: str | None = None
) -> list[Question]:
    """The oldest of the questions that `user` may answer. `after` is a question's ID."""
    questions = tables.questions
    source, listed = (questions, IS_OPEN) if user is None else (inboxes, inboxes.c.user == user)
    order = [source.c[name] for name in _QUESTION_ORDER]
    # The page is chosen before any join, so that it is one range of one index.
    page = select(source.c.question_id).where(listed)
    if after is not None:
        answers.question_for(tx, after, user)
        last = select(*questions.c[_QUESTION_ORDER]).where(questions.c.question_id == after)
        page = page.where(tuple_(*order) > tuple(tx.execute(last).one()))
    ids = listings.in_index_order(tx, page.order_by(*order).limit(limit))
    wanted = TO_SHOW.where(bulk.among(tx, questions.c.question_id, ids))
    return shown_to(tx, tx.execute(wanted.order_by(*questions.c[_QUESTION_ORDER])).all(), user)


def _of(user: str | None, wanted: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    return wanted if user is None else wanted.where(operations.c.user == user)


def _row(tx: Transaction, operation_id: str, user: str | None) -> Row[*tuple[Any, ...]]:
    wanted = select(operations.c.number, leaked_secrets.LEAKY_THREAD)
    row = tx.execute(_of(user, wanted.where(operations.c.operation_id == operation_id))).first()
    if row is None:
        raise no_such_operation(operation_id)
    return row


def _operations(tx: Transaction, rows: delays.Rows, user: str | None) -> list[Operation]:
    found = _as_stored(tx, rows, user)
    if user is None:
        return found
    hiding = leaked_secrets.environments(tx, rows)
    return [
        redaction.of_operation(each, hiding[row.leaky_thread])
        for row, each in zip(rows, found, strict=True)
    ]


def _as_stored(tx: Transaction, rows: delays.Rows, user: str | None) -> list[Operation]:
    questions = _questions_of(tx, [r.operation_id for r in rows if r.status == Status.WAITING])
    unknown = _unknown_calls_of(tx, [r.operation_id for r in rows if Status(r.status).finished])
    delayed = delays.of(tx, rows, user)
    return [
        Operation(
            operation_id=row.operation_id,
            agent=row.agent,
            user=row.user,
            thread=row.thread,
            status=Status(row.status),
            worker=row.worker,
            attempts=row.token,
            result=row.result and Result(**row.result),
            error=row.error and _failure(row.error, user),
            questions=questions[row.operation_id],
            unknown_calls=unknown[row.operation_id],
            usage=Usage(row.model_calls, row.input_tokens, row.output_tokens),
            start_at=row.start_at,
            deadline=row.deadline,
            held_by=delays.limit_holding(row),
            created_at=row.created_at,
            updated_at=row.updated_at,
            pruned_at=row.pruned_at,
            delay=delayed.get(row.operation_id),
            labels=from_texts(row.labels.split("\n") if row.labels else ()),
            forked_from=row.forked_from,
            forked_before=row.step,
            parent=row.parent,
            waiting_for=_waits_of(tx, row),
        )
        for row in rows
    ]


def _waits_of(tx: Transaction, row: Row[*tuple[Any, ...]]) -> list[Wait]:
    found = []
    for each in row.waiting_for or ():
        until = each["until"] and datetime.fromisoformat(each["until"])
        # Beside an open question, a wait that is over stays on the row until the answer.
        is_over = row.status == Status.WAITING and until and until <= tx.now
        if each["kind"] != "child" and not is_over:
            found.append(Wait(each["kind"], each["name"], until))
    if any(each["kind"] == "child" for each in row.waiting_for or ()):
        children = select(tables.awaited_children.c.child_id).filter_by(
            operation_id=row.operation_id
        )
        names = dict.fromkeys(tx.execute(children.limit(MOST_CHILDREN_LISTED)).scalars())
        found += [Wait("child", operation_id=name) for name in names]
    return found


def _failure(stored: dict[str, str], user: str | None) -> Failure:
    return Failure(stored["message"], stored.get("traceback") if user is None else None)


def _questions_of(tx: Transaction, operation_ids: Sequence[str]) -> dict[str, list[Question]]:
    found = defaultdict[str, list[Question]](list)
    if operation_ids:
        questions = tables.questions
        wanted = WITH_THEIR_OPERATIONS.where(
            questions.c.operation_id.in_(operation_ids), IS_OPEN_UNINDEXED
        )
        for row in tx.execute(wanted.order_by(questions.c.number)):
            found[row.operation_id].append(to_question(row))
    return found


def _unknown_calls_of(
    tx: Transaction, operation_ids: Sequence[str]
) -> dict[str, list[UnknownCall]]:
    found = defaultdict[str, list[UnknownCall]](list)
    if operation_ids:
        for row in recorded.unknown_of(tx, operation_ids):
            found[row.operation_id].append(UnknownCall(row.call_id, row.name, row.arguments))
    return found
