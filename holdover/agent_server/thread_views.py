"""A thread as JSON, and the parts of it that a search asks for."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from holdover.agent_server import run_errors, states
from holdover.agent_server.access import Access
from holdover.agent_server.server import Server
from holdover.errors import InvalidInput, shortened
from holdover.ledger.agent_server import runs
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.sql.transaction import Transaction

Path = list[str | int]

OF_THE_STATE = {"values", "interrupts"}
_KEY, _POSITION = r"[^.\[\]]+", r"\[(-?\d{1,9})\]"
_PATH = re.compile(rf"(?:values|metadata|config|interrupts)(?:\.{_KEY}|{_POSITION})*")


async def as_json(
    server: Server, access: Access, thread: Thread, needed: Collection[str] | None = None
) -> dict[str, Any]:
    """Return a thread as JSON. A field that is costly to read is null, unless it is `needed`."""
    values, interrupts, error = None, dict[str, Any](), None
    if thread.agent and (needed is None or OF_THE_STATE.intersection(needed)):
        values, interrupts = await states.summary(server, access, thread)
    if thread.status == "error" and needed is None:
        error = server.config.environment.redact_within(await server.read(_last_error, thread))
    return {
        "thread_id": thread.thread_id,
        "created_at": thread.created_at.isoformat(),
        "updated_at": thread.updated_at.isoformat(),
        "state_updated_at": thread.state_updated_at.isoformat(),
        "metadata": thread.metadata,
        "status": thread.status,
        "config": {},
        "context": {},
        "values": values,
        "interrupts": interrupts,
        "error": error,
    }


def _last_error(tx: Transaction, thread: Thread) -> Any:
    failed = (run for run in runs.of_thread(tx, thread.thread, 1) if run.status != "success")
    return next((run_errors.error_of(tx, run) for run in failed), None)


def parse_path(text: str) -> Path:
    if not _PATH.fullmatch(text):
        raise InvalidInput(
            f"Cannot extract {shortened(text)!r}. Begin with values, metadata, config or "
            "interrupts, as in values.messages[-1].content."
        )
    return [key or int(position) for key, position in re.findall(f"({_KEY})|{_POSITION}", text)]


def extract(whole: Mapping[str, Any], path: Path) -> Any:
    """Return the value at a path, or None if there is none."""
    value: Any = whole
    for step in path:
        if isinstance(step, int):
            is_there = isinstance(value, list) and -len(value) <= step < len(value)
        else:
            is_there = isinstance(value, Mapping) and step in value
        value = value[step] if is_there else None
    return value
