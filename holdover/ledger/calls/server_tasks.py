"""The list of the tasks that servers run for calls."""

from holdover.ledger.calls.records import Round
from holdover.ledger.sql.tables import server_tasks
from holdover.ledger.sql.transaction import Transaction

_SHORTEST_PAUSE_SECONDS = 1


def watch(
    tx: Transaction, operation_id: str, call_id: str, begun: Round, poll_seconds: float
) -> None:
    """Register the task that this round began, for workers to poll. It needs no live lease."""
    assert begun.response is not None
    poll_seconds = max(poll_seconds, _SHORTEST_PAUSE_SECONDS)
    has_ended = tx.operation(operation_id).status.finished
    tx.insert(
        server_tasks,
        on_conflict="replace",
        call_id=call_id,
        round=begun.number,
        operation_id=operation_id,
        server=begun.response["server"],
        task_id=begun.response["task_id"],
        poll_seconds=poll_seconds,
        due_at=tx.after(0 if has_ended else poll_seconds),
        cancels=0,
    )


def forget(tx: Transaction, call_id: str, round_number: int) -> None:
    tx.execute(server_tasks.delete().filter_by(call_id=call_id, round=round_number))
