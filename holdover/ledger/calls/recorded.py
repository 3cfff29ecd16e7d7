"""The calls that the ledger holds, with their rounds and results."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Row, select

from holdover.ledger import lifecycle
from holdover.ledger.calls.records import (
    IN_DOUBT,
    CallRecord,
    Origin,
    Outcome,
    Place,
    Round,
    Safety,
)
from holdover.ledger.sql.tables import calls, rounds
from holdover.ledger.sql.transaction import Locked, Transaction


def of_operation(tx: Transaction, operation_id: str) -> dict[str, CallRecord]:
    return _load(tx, calls.c.operation_id == operation_id)


def get(tx: Transaction, call_id: str) -> CallRecord:
    return _load(tx, calls.c.call_id == call_id)[call_id]


def find(tx: Transaction, call_id: str) -> CallRecord | None:
    return _load(tx, calls.c.call_id == call_id).get(call_id)


def unknown_of(tx: Transaction, operation_ids: Collection[str]) -> Sequence[Row[*tuple[Any, ...]]]:
    """The rows of the calls that were sent, and whose outcome nobody knows."""
    in_doubt = select(rounds.c.number).where(
        rounds.c.call_id == calls.c.call_id,
        rounds.c.outcome.is_(None) | rounds.c.outcome.in_(filter(None, IN_DOUBT)),
    )
    wanted = select(calls).where(
        calls.c.operation_id.in_(operation_ids), calls.c.result.is_(None), in_doubt.exists()
    )
    return tx.execute(wanted).all()


def store_result(
    tx: Transaction, operation: Locked, call: CallRecord, result: dict[str, Any]
) -> CallRecord:
    tx.update(calls, call_id=call.call_id, result=result)
    # A transient error is no progress, or a read from a server that is down would be retried for
    # ever.
    if not result.get("is_passing"):
        lifecycle.note_progress(tx, operation)
    return replace(call, result=result)


def _load(tx: Transaction, which: ColumnElement[bool]) -> dict[str, CallRecord]:
    rounds_of = defaultdict(list)
    for row in tx.execute(select(rounds).join(calls).where(which).order_by(rounds.c.number)):
        outcome = row.outcome and Outcome(row.outcome)
        rounds_of[row.call_id].append(
            Round(
                row.number, row.token, row.sent_at, row.deadline, row.request, outcome, row.response
            )
        )
    return {
        row.call_id: CallRecord(
            row.call_id,
            Place(**row.place),
            row.name,
            row.arguments,
            Safety(**row.safety),
            row.result,
            tuple(rounds_of[row.call_id]),
            row.origin_call_id and Origin(row.origin_operation_id, row.origin_call_id),
        )
        for row in tx.execute(select(calls).where(which))
    }
