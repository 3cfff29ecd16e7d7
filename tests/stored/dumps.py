"""A ledger as text, with its own schema, so that loading it needs nothing of today's tables."""

import base64
import json
import shutil
import sys
import zlib
from datetime import UTC, datetime, timedelta

from sqlalchemy import DateTime, LargeBinary, MetaData, create_engine, make_url, select

from tests.support.processes import Process
from tests.support.project import environment

# Its times are moved to this long ago: leases have ended, and questions and deadlines have not.
AGE = timedelta(hours=1)


def dump(url, file):
    """A row a line, parents first. A time is the seconds since the dump, and bytes are zlib."""
    engine, now = _engine(url), datetime.now(UTC).replace(tzinfo=None)

    def as_text(value):
        if isinstance(value, datetime):
            return (value - now).total_seconds()
        return base64.b64encode(zlib.compress(value, 9)).decode()

    with engine.connect() as connection, file.open("w") as lines:
        for table in _tables(connection).sorted_tables:
            for row in connection.execute(select(table).order_by(*table.primary_key)).mappings():
                given = {name: value for name, value in row.items() if value is not None}
                print(json.dumps([table.name, given], default=as_text), file=lines)
    engine.dispose()


def load(folder, url, rows=None):
    """`rows` is another folder with a ledger of the same schema."""
    engine, then = _engine(url), datetime.now(UTC) - AGE

    def from_text(kind, value):
        if isinstance(kind, DateTime):
            return then + timedelta(seconds=value)
        return zlib.decompress(base64.b64decode(value)) if isinstance(kind, LargeBinary) else value

    if engine.dialect.name == "sqlite":
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    with engine.begin() as connection:
        for statement in (folder / f"{engine.dialect.name}.sql").read_text().split(";\n")[:-1]:
            connection.exec_driver_sql(statement)
        tables = _tables(connection).tables
        for name, row in map(
            json.loads, ((rows or folder) / "ledger.jsonl").read_text().splitlines()
        ):
            values = {key: from_text(tables[name].c[key].type, each) for key, each in row.items()}
            connection.execute(tables[name].insert(), values)
        for table in tables.values() if engine.dialect.name == "postgresql" else ():
            if (serial := table.autoincrement_column) is not None:
                sequence = f"pg_get_serial_sequence('{table.name}', '{serial.name}')"
                connection.exec_driver_sql(
                    f"SELECT setval({sequence}, max({serial.name})) FROM {table.name}"
                )
    engine.dispose()


def copy_project(stored, folder):
    for name in ("holdover.toml", "agent.py", "server.py"):
        shutil.copy(stored / name, folder)


def start_worker(folder, name, **variables):
    command = [sys.executable, "-m", "holdover", "worker", "--name", name, "--concurrency", 20]
    return Process(command, folder / f"{name}.log", cwd=folder, env=environment() | variables)


def _engine(url):
    url = make_url(url)
    is_sqlite = url.get_backend_name() == "sqlite"
    return create_engine(url if is_sqlite else url.set(drivername="postgresql+psycopg"))


def _tables(connection):
    found = MetaData()
    found.reflect(connection)
    return found
