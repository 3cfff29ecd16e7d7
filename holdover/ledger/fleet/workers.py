"""The workers: who they are, their heartbeats, and who is alive."""

import os
import secrets
import socket
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Row, bindparam, func, literal_column, select

from holdover.ledger.fleet import life_locks, restores
from holdover.ledger.limits import tickets
from holdover.ledger.sql.tables import operations, workers
from holdover.ledger.sql.transaction import Lease, Transaction
from holdover.records import Worker

# The status is a literal, as a bound parameter would keep the planner from the partial index.
IS_ALIVE = workers.c.status == literal_column("'alive'")
_LEASED = select(*workers.c["worker_id", "holds_lock", "agents"]).where(
    IS_ALIVE, workers.c.lease_ends_at > bindparam("now")
)
REMEMBER_SECONDS = 86400
_NOTICEABLE_WAIT = timedelta(seconds=0.5)


@dataclass(frozen=True)
class Identity:
    """One start of a worker. Every start is a new identity, whatever the worker's name."""

    name: str
    agents: frozenset[str]
    concurrency: int
    worker_id: str = field(default_factory=lambda: f"w_{secrets.token_hex(8)}")
    # The ledger's latest restore when the worker began. Any other shuts the worker out.
    restore_id: str | None = None


def beat(tx: Transaction, worker: Identity, lease_seconds: float, holds_lock: bool) -> set[Lease]:
    """Renew the worker's leases, and return them.

    A sweeper takes leases away only while it has the worker's row locked. So those that are read
    here, after that row is written, are safe until they end. Raises WorkerShutOut.
    """
    renewal: dict[str, Any] = {
        "status": "alive",
        "holds_lock": holds_lock,
        "seen_at": tx.now,
        "lease_ends_at": tx.after(lease_seconds),
    }
    mine = workers.c.worker_id == worker.worker_id
    if not tx.execute(workers.update().where(mine).values(renewal)).rowcount:
        tx.insert(
            workers,
            worker_id=worker.worker_id,
            name=worker.name,
            host=socket.gethostname(),
            pid=os.getpid(),
            agents=sorted(worker.agents),
            concurrency=worker.concurrency,
            started_at=tx.now,
            **renewal,
        )
    if restores.latest_id(tx) != worker.restore_id:
        raise restores.WorkerShutOut(worker.name)
    held = select(*operations.c["operation_id", "token", "worker_id"]).where(
        operations.c.worker_id == worker.worker_id
    )
    return {Lease(*row) for row in tx.execute(held)}


def make_up_for_wait(tx: Transaction) -> None:
    """Extend the leases by this write's duration.

    On SQLite, no heartbeat gets past a long write.
    """
    if tx.connection.dialect.name != "sqlite":
        return
    if (waited := datetime.now(UTC) - tx.now) < _NOTICEABLE_WAIT:
        return
    alive = select(workers.c.worker_id, workers.c.lease_ends_at).where(
        workers.c.lease_ends_at > tx.now
    )
    for worker_id, ends_at in tx.execute(alive).all():
        tx.update(workers, worker_id=worker_id, lease_ends_at=ends_at + waited)


def stop(tx: Transaction, worker: Identity) -> None:
    """Record a worker's exit.

    One that leaves jobs behind stays `alive`, so that its neighbours find it missing and recover
    them.
    """
    tx.update(workers, worker_id=worker.worker_id, seen_at=tx.now, lease_ends_at=tx.now)
    tickets.give_up_for_worker(tx, worker.worker_id)
    held = select(operations.c.number).where(operations.c.worker_id == worker.worker_id)
    if not tx.execute(held.limit(1)).first():
        tx.update(workers, worker_id=worker.worker_id, status="stopped")
        life_locks.remove_lock_file(tx, worker.worker_id)


def resize(tx: Transaction, worker: Identity, concurrency: int) -> None:
    tx.update(workers, worker_id=worker.worker_id, concurrency=concurrency)


def any_has(tx: Transaction, agent: str) -> bool:
    living = tx.execute(select(workers.c.agents).where(IS_ALIVE)).scalars()
    return any(agent in agents for agents in living)


def agents_served(tx: Transaction) -> set[str]:
    """Return the agents of live workers. Unlike `any_has`, it ignores the dead not yet swept."""
    return {agent for row in _living(tx) for agent in row.agents}


def living_ids(tx: Transaction) -> set[str]:
    return {row.worker_id for row in _living(tx)}


def _living(tx: Transaction) -> list[Row[*tuple[Any, ...]]]:
    rows = tx.execute(_LEASED, {"now": tx.now}).all()
    dead = life_locks.freed(tx, [row.worker_id for row in rows if row.holds_lock])
    return [row for row in rows if row.worker_id not in dead]


def everyone(tx: Transaction) -> list[Worker]:
    """Return the live workers and those that ended within the last day, oldest first."""
    running = select(func.count()).where(operations.c.worker_id == workers.c.worker_id)
    found = select(workers, running.scalar_subquery().label("running"))
    rows = tx.execute(found.order_by(workers.c.started_at)).all()
    rows = [row for row in rows if row.running or row.lease_ends_at >= tx.after(-REMEMBER_SECONDS)]
    gone = {row.worker_id for row in rows if row.lease_ends_at <= tx.now}
    gone |= life_locks.freed(tx, {row.worker_id for row in rows if row.holds_lock} - gone)
    return [
        Worker(
            worker_id=row.worker_id,
            name=row.name,
            host=row.host,
            pid=row.pid,
            status="lost" if row.status == "alive" and row.worker_id in gone else row.status,
            agents=row.agents,
            concurrency=row.concurrency,
            running=row.running,
            started_at=row.started_at,
            seen_at=row.seen_at,
        )
        for row in rows
    ]
