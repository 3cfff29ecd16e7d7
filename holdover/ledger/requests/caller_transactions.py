"""Submits or signals inside a transaction that the caller owns, and commits or rolls back."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, false, func, select, text

from holdover.errors import InvalidInput
from holdover.ledger import views
from holdover.ledger.requests import driver_connections, signals, submissions
from holdover.ledger.requests.submissions import Submission
from holdover.ledger.sql.tables import operations, threads
from holdover.ledger.sql.transaction import Transaction
from holdover.records import Operation

LedgerIdentity = tuple[Any, ...]

# Addresses cannot be compared, as a server has many. The table's ID also covers the search path.
_POSTGRESQL_IDENTITY = text(
    "SELECT extract(epoch FROM pg_postmaster_start_time())::text, current_database()::text, "
    f"to_regclass('{operations.name}')::oid::text"
)


@dataclass(frozen=True)
class Request:
    operation_id: str
    user: str | None
    write: Callable[[Transaction], None]
    reads_thread: bool = False


def ledger_identity(tx: Transaction) -> LedgerIdentity:
    """Return a value that is equal for two connections only if they reach the same ledger."""
    return _ledger_identity(tx.connection)


def submitting(job: Submission, replace: bool) -> Request:
    def write(tx: Transaction) -> None:
        if replace:
            submissions.replace(tx, job)
        else:
            submissions.submit(tx, [job])

    return Request(job.operation_id, job.user, write, reads_thread=job.thread is not None)


def signalling(
    operation_id: str, name: str, data: Any, key: str | None, user: str | None, by: str | None
) -> Request:
    return Request(
        operation_id, user, lambda tx: signals.send(tx, operation_id, name, data, key, user, by)
    )


def run(caller: Any, ledger: LedgerIdentity, request: Request) -> Operation:
    """Write a request in the caller's transaction. A refusal undoes only this request."""
    work = partial(_run, ledger=ledger, request=request)
    if driver_connections.is_sync(caller):
        return driver_connections.run(caller, work)
    return work(_connection_of(caller))


async def run_async(caller: Any, ledger: LedgerIdentity, request: Request) -> Operation:
    work = partial(run, ledger=ledger, request=request)
    if driver_connections.is_async(caller):
        return await driver_connections.run_async(caller, work)
    if not hasattr(caller, "run_sync"):
        raise InvalidInput(
            "The connection must be a SQLAlchemy AsyncConnection or AsyncSession, or psycopg's "
            f"AsyncConnection, not {type(caller).__name__}. Client takes the sync ones."
        )
    operation: Operation = await caller.run_sync(work)
    return operation


def _run(connection: Connection, ledger: LedgerIdentity, request: Request) -> Operation:
    if _ledger_identity(connection) != ledger:
        raise InvalidInput(
            "The connection does not reach the ledger's tables, so no worker would see this. "
            "Set `database` in the config to the application's database, and run: holdover migrate"
        )
    tx = _join(connection, request)
    with connection.begin_nested():
        request.write(tx)
        # Nothing may be published before the caller commits, so a sweeper publishes these later.
        if unsent := [message.operation_id for message in tx.messages]:
            chosen = operations.update().where(operations.c.operation_id.in_(unsent))
            tx.execute(chosen.values(published_at=None))
        return views.operation(tx, request.operation_id, request.user)


def _connection_of(caller: Any) -> Connection:
    if isinstance(caller, Connection):
        return caller
    from sqlalchemy.orm import Session, scoped_session  # The ORM is slow to load.

    if isinstance(caller, Session | scoped_session):
        return caller.connection()
    raise InvalidInput(
        "The connection must be a SQLAlchemy Connection or Session, or Django's or psycopg's "
        f"connection, not {type(caller).__name__}. AsyncClient takes the async ones."
    )


def _ledger_identity(connection: Connection) -> LedgerIdentity:
    if connection.dialect.name == "postgresql":
        return tuple(connection.execute(_POSTGRESQL_IDENTITY).one())
    if connection.dialect.name == "sqlite":
        main = connection.exec_driver_sql("PRAGMA database_list").all()[0]
        return (main.file and os.path.realpath(main.file),)
    return ()


def _join(connection: Connection, request: Request) -> Transaction:
    pooled: Any = connection.connection
    autocommits = connection.dialect.detect_autocommit_setting(pooled.dbapi_connection)
    if connection.dialect.name == "sqlite":
        if not pooled.driver_connection.in_transaction:
            if autocommits or getattr(pooled.driver_connection, "autocommit", None) is True:
                raise _no_transaction()
            # The driver begins only at a write. Until then, releasing a savepoint would commit.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        # SQLite waits for the write lock only in a transaction that has not read yet.
        connection.execute(threads.delete().where(false()))
        return Transaction(connection, datetime.now(UTC))
    if autocommits:
        raise _no_transaction()
    asked = select(func.clock_timestamp(), func.current_setting("transaction_isolation"))
    now, isolation = connection.execute(asked).one()
    if request.reads_thread and isolation in ("repeatable read", "serializable"):
        raise InvalidInput(
            f"A {isolation.upper()} transaction cannot see the thread's latest jobs. "
            "Submit a job that has a thread at READ COMMITTED."
        )
    return Transaction(connection, now.astimezone(UTC))


def _no_transaction() -> InvalidInput:
    return InvalidInput(
        "The connection is in autocommit mode, so there is no transaction to join. "
        "Begin one, as with Django's atomic(), or leave `connection` out."
    )
