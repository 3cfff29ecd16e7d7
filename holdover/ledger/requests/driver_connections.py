"""Lends SQLAlchemy a connection of Django's or psycopg's, whose transaction stays its owner's."""

import asyncio
import functools
import inspect
import sqlite3
import sys
from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from holdover.errors import InvalidInput

T = TypeVar("T")

_lent: ContextVar["_Lent"] = ContextVar("lent")


def is_sync(caller: Any) -> bool:
    # Django's `connection` is a proxy, so its class says nothing.
    is_djangos = hasattr(caller, "ensure_connection") and hasattr(caller, "vendor")
    return is_djangos or _is_psycopgs(caller, "Connection")


def is_async(caller: Any) -> bool:
    return _is_psycopgs(caller, "AsyncConnection")


def run(caller: Any, work: Callable[[Connection], T]) -> T:
    if _is_psycopgs(caller, "Connection"):
        return _run(_Psycopg(caller), work)
    caller.ensure_connection()
    caller.validate_thread_sharing()
    caller.validate_no_broken_transaction()
    with caller.wrap_database_errors:
        if isinstance(caller.connection, sqlite3.Connection):
            return _run(_Sqlite(caller.connection), work)
        if _is_psycopgs(caller.connection, "Connection"):
            return _run(_Psycopg(caller.connection), work)
    raise InvalidInput(
        f"The ledger cannot be in Django's {caller.vendor} database. Leave `connection` out, "
        "and submit from transaction.on_commit()."
    )


async def run_async(caller: Any, work: Callable[[Connection], T]) -> T:
    lent = _AsyncPsycopg(caller, asyncio.get_running_loop())
    working = asyncio.ensure_future(asyncio.to_thread(_run, lent, work))
    try:
        return await asyncio.shield(working)
    finally:
        # A cancelled caller must not get its connection back with half of a job written.
        await asyncio.wait([working])


def _is_psycopgs(caller: Any, name: str) -> bool:
    return isinstance(caller, getattr(sys.modules.get("psycopg"), name, ()))


def _run(lent: "_Lent", work: Callable[[Connection], T]) -> T:
    token = _lent.set(lent)
    try:
        with _engine(lent.url).connect() as connection:
            return work(connection)
    except DBAPIError as error:  # The caller knows its driver's errors, and not SQLAlchemy's.
        raise error.orig or error from None
    finally:
        _lent.reset(token)


@functools.cache
def _engine(url: str) -> Engine:
    options = {"use_native_hstore": False} if url == _Psycopg.url else {}
    return create_engine(url, creator=lambda: _lent.get(), poolclass=NullPool, **options)


class _Lent:
    url: str

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def _leave_to_the_owner(self, *_: Any, **__: Any) -> None:
        """Do nothing, where SQLAlchemy would set up or end a connection of its own."""

    commit = rollback = close = add_notice_handler = create_function = _leave_to_the_owner


class _Sqlite(_Lent):
    url = "sqlite://"

    def cursor(self) -> Any:
        cursor = self._connection.cursor()
        # Django has the driver parse times, which SQLAlchemy expects as text.
        cursor.row_factory = lambda _, row: tuple(
            str(cell) if isinstance(cell, datetime) else cell for cell in row
        )
        return cursor


class _Psycopg(_Lent):
    url = "postgresql+psycopg://"
    _cursor_class = "Cursor"

    @property
    def autocommit(self) -> bool:
        """Whether there is no transaction.

        Inside `transaction()`, an autocommit connection has one.
        """
        is_idle = self._connection.info.transaction_status.name == "IDLE"
        return bool(self._connection.autocommit and is_idle)

    def cursor(self) -> Any:
        """Return a plain cursor, whatever kinds of cursors, rows and times the owner has chosen."""
        import psycopg
        from psycopg.rows import tuple_row
        from psycopg.types.datetime import TimestamptzLoader

        cursor = getattr(psycopg, self._cursor_class)(self._connection, row_factory=tuple_row)
        cursor.adapters.register_loader("timestamptz", TimestamptzLoader)
        return cursor


class _AsyncPsycopg(_Psycopg):
    _cursor_class = "AsyncCursor"

    def __init__(self, connection: Any, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(connection)
        self._loop = loop

    def cursor(self) -> Any:
        return _Blocking(super().cursor(), self._loop)


class _Blocking:
    """An async cursor, for a thread that waits while its methods run on their loop."""

    def __init__(self, cursor: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._cursor, self._loop = cursor, loop

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._cursor, name)
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *args, **kwargs: asyncio.run_coroutine_threadsafe(
            found(*args, **kwargs), self._loop
        ).result()
