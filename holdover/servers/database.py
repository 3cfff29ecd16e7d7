"""The database that replicas share, and the threads that keep it off the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from sqlalchemy import (
    Connection,
    Double,
    create_engine,
    event,
    func,
    literal_column,
    make_url,
    select,
)
from sqlalchemy.sql import ColumnElement

from holdover.digest import digest

T = TypeVar("T")

_BRIEF_CONNECTIONS = 4
_SQLITE_WAIT_SECONDS = 60
_POSTGRESQL_OPTIONS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}


class Database:
    def __init__(self, address: str, max_transactions: int, idle_seconds: float) -> None:
        url = make_url(address)
        options: dict[str, Any]
        if url.get_backend_name() in ("postgres", "postgresql"):
            query = _POSTGRESQL_OPTIONS | dict(url.query)
            url = url.set(drivername="postgresql+psycopg", query=query)
            options = {
                # A read must see what the last holder of the call's lock committed.
                "isolation_level": "READ COMMITTED",
                "connect_args": {"prepare_threshold": None},  # For PgBouncer.
                "pool_pre_ping": True,
            }
        elif url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            options = {"connect_args": {"timeout": _SQLITE_WAIT_SECONDS}}
            max_transactions = 1
        else:
            raise ValueError(
                "database: write postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
            )
        size = max_transactions + _BRIEF_CONNECTIONS
        # The semaphores limit connections. A limit in the pool itself could starve the heartbeat.
        self.engine = create_engine(
            url, hide_parameters=True, pool_size=size, max_overflow=-1, **options
        )
        self._idle_seconds = idle_seconds
        event.listen(self.engine, "connect", self._prepare)
        event.listen(self.engine, "begin", self._begin)
        # Each connection has a thread, so those who wait for a lock never block the lock's holder.
        self._threads = ThreadPoolExecutor(size, "holdover-server")
        self._held = asyncio.Semaphore(max_transactions)
        self._brief = asyncio.Semaphore(_BRIEF_CONNECTIONS)

    def transact(self, work: Callable[..., T], *arguments: Any) -> T:
        with self.engine.begin() as connection:
            return work(connection, *arguments)

    async def briefly(self, work: Callable[..., T], *arguments: Any) -> T:
        async with self._brief:
            return await self.in_thread(self.transact, work, *arguments)

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[Connection]:
        """A connection for as long as a tool runs. What is not committed is rolled back."""
        async with self._held:
            connection = await self.in_thread(self.engine.connect)
            try:
                yield connection
            except BaseException:
                # After a commit that failed, SQLAlchemy would pool it with its transaction open.
                await self.in_thread(connection.invalidate)
                raise
            finally:
                await self.in_thread(connection.close)

    async def in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        """The caller must hold one of the semaphores, which guarantees it a thread."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def _prepare(self, driver: Any, _record: Any) -> None:
        if self.engine.dialect.name == "sqlite":
            driver.isolation_level = None  # The driver would begin too late, and never IMMEDIATE.
            driver.execute("PRAGMA synchronous=FULL")

    def _begin(self, connection: Connection) -> None:
        if is_sqlite(connection):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:  # A frozen replica must not keep its locks.
            limit = max(1, round(self._idle_seconds * 1000))
            connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {limit}")


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def now(connection: Connection) -> ColumnElement[float]:
    """The database's clock, in seconds since 1970."""
    if is_sqlite(connection):
        return literal_column("((julianday('now') - 2440587.5) * 86400)", Double)
    return literal_column("date_part('epoch', clock_timestamp())", Double)


def lock(connection: Connection, name: str, *, wait: bool) -> bool:
    """Takes a lock until the transaction ends. A SQLite transaction has the only lock already."""
    if is_sqlite(connection):
        return True
    take = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
    key = int(digest("holdover.servers", name)[:15], 16)
    return bool(connection.scalar(select(take(key)))) or wait
