"""Checks the ledger's schema, and migrates it."""

import contextlib
import fcntl
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, inspect, text
from sqlalchemy.exc import DatabaseError

from holdover.config import Config
from holdover.errors import ConfigError, Unavailable
from holdover.ledger.connection.database import Database

# Oldest first. Listed here so that a check need not import Alembic; a test holds it true.
REVISIONS = ["0001", "0002"]
VERSION_TABLE = "holdover_version"
MIGRATIONS = Path(__file__).parents[1] / "migrations"
_MIGRATION_LOCK = 0x486F6C646F766572


def require_current(database: Database) -> None:
    """Refuse a schema that is not this release's. An empty SQLite file is simply set up."""
    revision = _known_revision(database)
    if revision is None and database.engine.dialect.name == "sqlite":
        migrate(database)
    elif revision != REVISIONS[-1]:
        state = "has no ledger yet" if revision is None else "holds the ledger of an older release"
        raise ConfigError(f"The database {database.address} {state}. Run: holdover migrate")


@contextlib.contextmanager
def open_current(config: Config) -> Iterator[Database]:
    with contextlib.closing(Database(config)) as database:
        require_current(database)
        yield database


def migrate(database: Database) -> bool:
    """Bring the schema up to date. Returns False if it was up to date already."""
    from alembic import command
    from alembic.config import Config as AlembicConfig

    if _known_revision(database) == REVISIONS[-1]:
        return False
    with _explaining(database), _alone(database) as connection:
        # Another migration may have had the lock first, and may have been a newer release's.
        if _checked(database, _revision(connection)) == REVISIONS[-1]:
            return False
        settings = AlembicConfig(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, "head")
    return True


def _known_revision(database: Database) -> str | None:
    with _explaining(database):
        return _checked(database, database.read(lambda tx: _revision(tx.connection)))


def _checked(database: Database, revision: str | None) -> str | None:
    if revision is not None and revision not in REVISIONS:
        raise ConfigError(
            f"The ledger in {database.address} has the schema {revision!r}, from a newer release "
            "of Holdover. Upgrade Holdover here."
        )
    return revision


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.execute(text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar()


@contextlib.contextmanager
def _alone(database: Database) -> Iterator[Connection]:
    """Open a transaction that excludes other migrations."""
    with contextlib.ExitStack() as stack:
        if database.engine.dialect.name == "sqlite":
            # The switch to WAL cannot be made in a transaction, and does not wait for others.
            path = str(database.url.database)
            fcntl.flock(stack.enter_context(open(f"{path}-migration", "wb")), fcntl.LOCK_EX)
            with contextlib.closing(sqlite3.connect(path, timeout=30)) as plain:
                plain.execute("PRAGMA journal_mode=WAL")
        connection = stack.enter_context(database.engine.begin())
        if database.engine.dialect.name == "postgresql":
            driver: Any = connection.connection.driver_connection
            driver.is_migrating = True
            stack.callback(setattr, driver, "is_migrating", False)
            connection.execute(func.pg_advisory_xact_lock(_MIGRATION_LOCK).select())
        yield connection


@contextlib.contextmanager
def _explaining(database: Database) -> Iterator[None]:
    try:
        with database.raising_unavailable():
            yield
    except DatabaseError as error:
        cause = str(error.orig).partition("\n")[0]
        raise Unavailable(
            f"Cannot use {database.address} as a ledger: {cause}. Check `database` in the config, "
            "and that its user may read and create tables."
        ) from error
