"""What is known of each call. Every function works in the transaction that it is given."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from holdover.servers.database import lock, now
from holdover.servers.requests import CallRequest
from holdover.servers.responses import Stored, refusal, to_stored, unknown
from holdover.servers.tables import calls

_PRUNED_AT_ONCE = 1000


@dataclass(frozen=True)
class Run:
    drafts: dict[str, Any]
    lease: str


@dataclass(frozen=True)
class Reply:
    stored: Stored


@dataclass(frozen=True)
class Wait:
    lapsed: tuple[str, float] | None = None
    """The other run's lease and the time at which it ended, if it has."""
    seen_alive: bool = False
    """Whether the other run turned out to be alive, although its lease had ended."""


def admit(
    connection: Connection, request: CallRequest, lease_seconds: float | None, outwaited: Wait
) -> Run | Reply | Wait:
    """Decides whether a request runs its tool, gets a stored reply, or waits for another run.

    Without `lease_seconds`, the right to run lasts as long as this transaction. A lapsed lease
    counts as a death only if the request has already waited for it once, as `outwaited` says.
    """
    if not lock(connection, f"call {request.call_id}", wait=False):
        return Wait()
    row = _read(connection, request.call_id)
    if row is None:
        new = {"call_id": request.call_id, "tool": request.tool, "fingerprint": request.fingerprint}
        connection.execute(calls.insert().values(**new, used_at=now(connection)))
        return _start(connection, request, lease_seconds, {}, [])
    if row.fingerprint != request.fingerprint:
        raise refusal(request.call_id)
    if row.result is not None:
        return Reply(json.loads(row.result))
    if question := json.loads(row.questions).get(request.round_key):
        # The question's state is sealed anew, so the record must be kept for as long again.
        _update(connection, request.call_id)
        return Reply(question)
    permits = json.loads(row.permits)
    if row.lease is not None:
        doubt = row.doubt
        is_running = doubt is None and row.lease_ends_at > row.now
        if (is_running or outwaited.seen_alive) and request.permit not in (None, *permits):
            # The permit is void: whoever gave it could not know what the run would still do.
            permits.append(request.permit)
            _update(connection, request.call_id, permits=json.dumps(permits))
        if doubt is None:
            if is_running:
                return Wait()
            if (lapsed := Wait((row.lease, row.lease_ends_at))) != outwaited:
                return lapsed
            doubt = "the replica that ran it died or froze midway"
        if request.permit is None or request.permit in permits:
            return Reply(to_stored(unknown(request.tool, doubt)))
    return _start(connection, request, lease_seconds, json.loads(row.drafts), permits)


def finish(
    connection: Connection,
    request: CallRequest,
    run: Run,
    stored: Stored,
    drafts: Mapping[str, Any],
) -> Stored:
    """Returns what to reply. A result is a fact even if it is late, but the first one stands."""
    row = _read(connection, request.call_id)
    if row is None:
        return stored
    if row.result is not None:
        return dict(json.loads(row.result))
    changes: dict[str, Any] = {"drafts": json.dumps({**drafts, **json.loads(row.drafts)})}
    if "question" in stored:
        questions = json.loads(row.questions)
        stored = questions.setdefault(request.round_key, stored)
        changes["questions"] = json.dumps(questions)
    else:
        changes["result"] = json.dumps(stored)
    if row.lease == run.lease:
        changes |= {"lease": None, "lease_ends_at": None, "doubt": None}
    _update(connection, request.call_id, **changes)
    return stored


def doubt(connection: Connection, call_id: str, run: Run, why: str) -> None:
    connection.execute(calls.update().filter_by(call_id=call_id, lease=run.lease).values(doubt=why))


def keep_draft(connection: Connection, call_id: str, name: str, value: Any) -> Any:
    """Returns the first value under that name."""
    row = _read(connection, call_id)
    drafts = {name: value, **(json.loads(row.drafts) if row else {})}
    _update(connection, call_id, drafts=json.dumps(drafts))
    return drafts[name]


def renew(connection: Connection, leases: Mapping[str, str], lease_seconds: float) -> None:
    """`leases` maps each lease to its call ID."""
    ours = (calls.c.call_id.in_(leases.values()), calls.c.lease.in_(leases))
    free = select(calls.c.call_id).where(*ours).with_for_update(skip_locked=True)
    clock = now(connection)
    renewal = calls.update().values(lease_ends_at=clock + lease_seconds, used_at=clock)
    connection.execute(renewal.where(calls.c.call_id.in_(free)))


def prune(connection: Connection, keep_seconds: float) -> bool:
    """Returns whether there may be more. A call whose outcome is unknown is never forgotten."""
    before = connection.execute(select(now(connection) - keep_seconds)).scalar_one()
    is_known = calls.c.lease.is_(None) | calls.c.result.is_not(None)
    old = select(calls.c.call_id).where(calls.c.used_at < before, is_known)
    batch = old.limit(_PRUNED_AT_ONCE).with_for_update(skip_locked=True)
    deleted = connection.execute(calls.delete().where(calls.c.call_id.in_(batch)))
    return deleted.rowcount >= _PRUNED_AT_ONCE


def _start(
    connection: Connection,
    request: CallRequest,
    lease_seconds: float | None,
    drafts: dict[str, Any],
    permits: list[str],
) -> Run:
    # A permit is spent by any run, also one that needed none: its repeat must not run again.
    if request.permit is not None and request.permit not in permits:
        permits = [*permits, request.permit]
    # In a tool's transaction, others see this only if the tool commits behind our back.
    doubt = "it committed its Transaction midway" if lease_seconds is None else None
    lease = uuid.uuid4().hex
    ends_at = now(connection) + (lease_seconds or 0)
    changes = {"lease": lease, "lease_ends_at": ends_at, "doubt": doubt}
    _update(connection, request.call_id, permits=json.dumps(permits), **changes)
    return Run(drafts, lease)


def _read(connection: Connection, call_id: str) -> Row[Any] | None:
    query = select(calls, now(connection).label("now")).where(calls.c.call_id == call_id)
    return connection.execute(query.with_for_update()).one_or_none()


def _update(connection: Connection, call_id: str, **changes: Any) -> None:
    statement = calls.update().filter_by(call_id=call_id)
    connection.execute(statement.values(used_at=now(connection), **changes))
