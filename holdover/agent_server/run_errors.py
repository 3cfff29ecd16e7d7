"""The error of a run, as its clients are told of it."""

from holdover.ledger.agent_server import runs
from holdover.ledger.agent_server.records import Run
from holdover.ledger.sql.transaction import Transaction


def error_of(tx: Transaction, run: Run) -> dict[str, str]:
    """Return the error of a run that ended as `error` or `timeout`. Its message holds no secret."""
    ending = runs.ending_of(tx, run)
    usual = "TimeoutError" if run.status == "timeout" else "RuntimeError"
    name, text = ending.get("exception", (usual, ""))
    pruned = "The run failed, and its record has been pruned."
    return {"error": name, "message": text or ending.get("message", pruned)}
