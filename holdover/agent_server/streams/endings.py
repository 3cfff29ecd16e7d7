"""How a run has ended, which its stream tells last."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from holdover.agent_server import interrupts, joining
from holdover.agent_server.access import Access
from holdover.agent_server.run_errors import error_of
from holdover.agent_server.server import Server
from holdover.agent_server.visibility import View
from holdover.ledger.agent_server import runs, threads
from holdover.ledger.agent_server.records import Run
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Status


class Asked(NamedTuple):
    interrupt: dict[str, Any]
    # The path of the task that asks.
    task: str
    is_open: bool


@dataclass(frozen=True)
class Ending:
    status: Status
    error: dict[str, str] | None = None
    # This is empty at a static breakpoint.
    asked: Sequence[Asked] = ()
    # Its last state as JSON text, if the stream lacks that.
    state: str | None = None


async def ending_of(
    server: Server, access: Access, run: Run, status: Status, *, lacks_state: bool
) -> Ending:
    def read(tx: Transaction) -> Ending:
        if (ended := runs.find(tx, run.run_id)) is None:  # Its thread has been deleted.
            return Ending(Status.CANCELLED)
        if status is not Status.WAITING:
            return Ending(status, error_of(tx, ended))
        view = View.of(tx, server.config, access, threads.get(tx, run.thread_id, Scope()), None)
        found = interrupts.at_end_of(tx, ended)
        return Ending(
            status, asked=[Asked(view.redact(i.as_json()), i.task, i.is_open) for i in found]
        )

    is_plain = status in (Status.COMPLETED, Status.CANCELLED)
    ending = Ending(status) if is_plain else await server.read(read)
    if lacks_state and ending.status in (Status.COMPLETED, Status.WAITING):
        state = await joining.result_of(server, access, run.run_id)
        if isinstance(state, dict):
            state = {k: v for k, v in state.items() if k not in ("__interrupt__", "__error__")}
        if state != {}:
            return replace(ending, state=json.dumps(state))
    return ending
