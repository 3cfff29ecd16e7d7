"""Secrets that a tool or a node has put into a job's content.

A reader may lack the worker's variables, or have newer ones, and must hide these all the same.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row, bindparam, exists, select

from holdover.config.environment import Environment
from holdover.digest import digest
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import leaked_secrets, operations
from holdover.ledger.sql.transaction import Extension, Lease, Transaction

THREAD_HAS_ANY = exists().where(leaked_secrets.c.thread_id == bindparam("thread_id"))
# A column for a select from `operations`: the thread's ID if it has leaked secrets, or else NULL.
# It saves the usual read, which has none, a second statement.
LEAKY_THREAD = (
    select(leaked_secrets.c.thread_id)
    .where(leaked_secrets.c.thread_id == operations.c.thread_id)
    .limit(1)
    .correlate(operations)
    .scalar_subquery()
    .label("leaky_thread")
)


@dataclass(frozen=True)
class OwnSecrets(Extension):
    """The values that this process has filled into its config."""

    environment: Environment = field(default_factory=Environment)


def note(tx: Transaction, lease: Lease, name: str, value: str) -> None:
    thread_id = tx.fence(lease).thread_id
    row = {"thread_id": thread_id, "digest": digest(value), "name": name, "value": value}
    tx.insert(leaked_secrets, on_conflict="ignore", **row)


def of_thread(tx: Transaction, thread_id: str) -> dict[str, str]:
    """Return each secret value with the name to show in its place."""
    found = select(*leaked_secrets.c["value", "name"]).filter_by(thread_id=thread_id)
    return {row.value: row.name for row in tx.execute(found)}


def environments(
    tx: Transaction, rows: Iterable[Row[*tuple[Any, ...]]]
) -> dict[str | None, Environment]:
    """Return what redacts each of these rows, by its `LEAKY_THREAD`."""
    own = tx.extension(OwnSecrets).environment
    threads = {row.leaky_thread for row in rows} - {None}
    leaked = defaultdict[str, dict[str, str]](dict)
    if threads:
        theirs = bulk.among(tx, leaked_secrets.c.thread_id, threads)
        for row in tx.execute(select(leaked_secrets).where(theirs)):
            leaked[row.thread_id][row.value] = row.name
    return {None: own, **{thread: own.also_hiding(leaked[thread]) for thread in threads}}


def environment(tx: Transaction, row: Row[*tuple[Any, ...]]) -> Environment:
    return environments(tx, [row])[row.leaky_thread]


def environment_of(tx: Transaction, operation_id: str) -> Environment:
    its = select(operations.c.number, LEAKY_THREAD).where(operations.c.operation_id == operation_id)
    return environment(tx, tx.execute(its).one())
