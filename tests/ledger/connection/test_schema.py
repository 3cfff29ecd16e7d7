import contextlib
import sys

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

from holdover.errors import ConfigError
from holdover.ledger.connection import schema
from holdover.ledger.sql import tables
from tests.ledger.driver import database_at
from tests.support.processes import Process, until

MIGRATE_ON_CUE = """
import pathlib, sys, time
import alembic.command
from holdover.config import parse_config
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database

database = Database(parse_config({"database": sys.argv[1]}, pathlib.Path("holdover.toml")))
print("ready", flush=True)
while not pathlib.Path(sys.argv[2]).exists():
    time.sleep(0.001)
print(schema.migrate(database))
"""


@pytest.fixture
def database(database_url, tmp_path):
    with contextlib.closing(database_at(database_url, tmp_path)) as database:
        yield database


def describe(connection):
    """Everything that the database itself says about the ledger's tables."""
    inspector, found = inspect(connection), {}
    for name in set(inspector.get_table_names()) - {schema.VERSION_TABLE}:
        indexes = inspector.get_indexes(name)
        for index in indexes:
            index["dialect_options"] = {k: str(v) for k, v in index["dialect_options"].items()}
        parts = [
            *inspector.get_columns(name),
            *indexes,
            *inspector.get_foreign_keys(name),
            *inspector.get_unique_constraints(name),
            *inspector.get_check_constraints(name),
            inspector.get_pk_constraint(name),
        ]
        found[name] = sorted(map(repr, parts))
    return found


def test_a_migrated_schema_equals_the_tables(database):
    with database.engine.connect() as connection:
        connection.begin()
        tables.metadata.create_all(connection)
        declared = describe(connection)
        connection.rollback()
    assert schema.migrate(database)
    with database.engine.connect() as connection:
        assert describe(connection) == declared
    # Reflection leaves out what it does not understand, which would make the two equal too easily.
    assert "_where" in str(declared["holdover_operations"])
    assert "holdover_running_is_leased" in str(declared["holdover_operations"])


def test_the_listed_revisions_are_alembics():
    newest_first = ScriptDirectory(str(schema.MIGRATIONS)).walk_revisions()
    assert [script.revision for script in newest_first][::-1] == schema.REVISIONS


def test_migrating_again_keeps_the_data(ledger):
    ledger.submit()
    assert not schema.migrate(ledger.database)
    assert ledger.status() == "queued"


def test_migrations_at_once_all_succeed(database, database_url, tmp_path):
    command = [sys.executable, "-c", MIGRATE_ON_CUE, database_url, tmp_path / "cue"]
    children = [Process(command, tmp_path / f"{n}.log") for n in range(3)]
    try:
        until(lambda: all(child.output for child in children), "the processes to start")
        (tmp_path / "cue").touch()
        ended = sorted((child.wait(), child.output) for child in children)
        assert ended == [(0, f"ready\n{changed}\n") for changed in (False, False, True)]
    finally:
        for child in children:
            child.kill()
    assert not schema.migrate(database)


def test_an_empty_sqlite_file_is_set_up_to_keep_its_commits(tmp_path):
    with contextlib.closing(database_at("sqlite:///new.db", tmp_path)) as database:
        schema.require_current(database)
        assert not schema.migrate(database)
        assert database.read(lambda tx: tx.execute(text("PRAGMA synchronous")).scalar()) == 2


def test_an_empty_postgresql_database_says_to_migrate(postgres, tmp_path):
    with (
        contextlib.closing(database_at(postgres.new_database(), tmp_path)) as database,
        pytest.raises(ConfigError, match="holdover migrate"),
    ):
        schema.require_current(database)


def test_a_newer_schema_says_to_upgrade(database):
    schema.migrate(database)
    database.write(lambda tx: tx.execute(text("UPDATE holdover_version SET version_num = '9999'")))
    for use in (schema.require_current, schema.migrate):
        with pytest.raises(ConfigError, match="Upgrade Holdover"):
            use(database)
