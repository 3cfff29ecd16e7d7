"""How the two databases are opened so that they keep the ledger's promises."""

import os
import sqlite3
import weakref
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, ExceptionContext, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from holdover.config import Config
from holdover.config.folders import make_state_folder
from holdover.errors import ConfigError
from holdover.ledger.connection import opening
from holdover.ledger.connection.sqlite_file import SqliteFile

_POSTGRESQL_OPTIONS = {
    "application_name": "holdover",
    "connect_timeout": "5",
    # Without these, a connection whose server has vanished would wait for a quarter of an hour.
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
_READ_ONLY = "25006"
_SQLITE_WAIT_SECONDS = 30
_OLDEST_SQLITE = (3, 35)  # This is the first version with RETURNING.

_postgresql_engines = weakref.WeakSet[Engine]()


def _leave_connections_to_parent() -> None:
    """Drop inherited connections, as two processes on one socket would get mixed answers."""
    for engine in _postgresql_engines:
        engine.dispose(close=False)


os.register_at_fork(after_in_child=_leave_connections_to_parent)


def database_url(config: Config) -> URL:
    if config.database is None:
        return URL.create("sqlite", database=str(make_state_folder(config) / "ledger.db"))
    config.environment.require("database")
    try:
        url = make_url(config.database)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in (url.host or ""):  # The rest of the password would be shown as the host.
            raise ConfigError(f"{config.path}, database: write each @ in the password as %40.")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str(config.folder / Path(str(url.database))))
    raise ConfigError(
        f"{config.path}, database: write postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE, "
        "or leave it out for SQLite under .holdover/."
    )


def open_engine(url: URL) -> Engine:
    # Parameters hold prompts and answers, which must stay out of error messages.
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "max_overflow": 0}
    # The connection that was used last has its statements prepared.
    options["pool_use_lifo"] = True
    if url.get_backend_name() == "sqlite":
        _require_recent_sqlite()
        engine = create_engine(url, connect_args={"timeout": _SQLITE_WAIT_SECONDS}, **options)
        file = SqliteFile(str(url.database))
        for moment in ("do_connect", "begin"):
            event.listen(engine, moment, file.require_same)
        event.listen(engine, "connect", _prepare_sqlite)
        event.listen(engine, "begin", _begin_sqlite)
    else:
        # Row locks order the writes. A stricter default isolation would only make them fail.
        options["isolation_level"] = "READ COMMITTED"
        engine = create_engine(url.set(query=_POSTGRESQL_OPTIONS | dict(url.query)), **options)
        event.listen(engine, "do_connect", _connect_to_postgresql)
        event.listen(engine, "handle_error", _drop_if_read_only)
        event.listen(engine, "connect", _prepare_postgresql)
        engine.dialect.do_begin = opening.do_begin  # type: ignore[method-assign]
        _postgresql_engines.add(engine)
    return engine


def for_reading(engine: Engine) -> Engine:
    """The same pool, for transactions that see one snapshot and block nobody."""
    return engine.execution_options(reading=True)


def is_pooled(connection: Connection) -> bool:
    """Whether a pooler such as PgBouncer stands between this connection and PostgreSQL."""
    return bool(getattr(connection.connection.driver_connection, "is_pooled", False))


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        found, needed = (
            ".".join(map(str, version)) for version in (sqlite3.sqlite_version_info, _OLDEST_SQLITE)
        )
        raise ConfigError(
            f"This Python has SQLite {found}, and the ledger needs {needed} or later. "
            "Use a Python with a newer SQLite, or set database to a PostgreSQL address."
        )


def _prepare_sqlite(driver: Any, _record: Any) -> None:
    driver.isolation_level = None  # The driver would begin too late, and never IMMEDIATE.
    driver.execute("PRAGMA synchronous=FULL")
    driver.execute("PRAGMA foreign_keys=ON")


def _begin_sqlite(connection: Connection) -> None:
    reading = connection.get_execution_options().get("reading")
    connection.exec_driver_sql("BEGIN" if reading else "BEGIN IMMEDIATE")


def _connect_to_postgresql(_dialect: Any, _record: Any, args: Any, options: Any) -> Any:
    # psycopg is slow to load.
    from holdover.ledger.connection.watched_connection import WatchedConnection

    return WatchedConnection.connect(*args, **options)


def _drop_if_read_only(context: ExceptionContext) -> None:
    """Drop the pool's connections, which after a failover may all lead to a standby."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True


def _prepare_postgresql(driver: Any, _record: Any) -> None:
    # A pooler greets its clients with a process ID that it has made up.
    (backend_pid,) = driver.execute("SELECT pg_backend_pid()").fetchone()
    driver.rollback()
    if backend_pid != driver.info.backend_pid:
        driver.is_pooled = True
        driver.prepare_threshold = None
