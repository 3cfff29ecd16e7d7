"""What a run's webhook is sent: the run, with its values or its error."""

import json
from datetime import UTC, datetime
from typing import Any

from holdover.agent_server import joining
from holdover.agent_server.app import Api
from holdover.agent_server.run_views import as_json
from holdover.ledger.agent_server import origins, runs
from holdover.ledger.agent_server.records import Run
from holdover.ledger.sql.transaction import Transaction
from holdover.tasks.endings.results import plain


async def address_and_body(api: Api, run_id: str) -> tuple[str, bytes] | None:
    """Return a webhook's address and body, or None if the run's thread has been deleted.

    The body has only the values that the run's user may see.
    """
    if (found := await api.server.read(_find, run_id)) is None:
        return None
    run, given, origin = found
    access = api.access_of_job(origin.user, origin.auth_user, "a webhook")
    result = await joining.result_of(api.server, access, run_id)
    has_failed = run.status in ("error", "timeout")
    body = as_json(run, given) | {
        "run_started_at": origin.started_at,
        "run_ended_at": run.updated_at,
        "webhook_sent_at": datetime.now(UTC),
        **({"values": None, "error": result["__error__"]} if has_failed else {"values": result}),
    }
    return run.kwargs["webhook"], json.dumps(plain(body)).encode()


def _find(tx: Transaction, run_id: str) -> tuple[Run, Any, origins.Origin] | None:
    if (run := runs.find(tx, run_id)) is None:
        return None
    return run, runs.inputs_of(tx, [run]).get(run_id), origins.of_run(tx, run)
