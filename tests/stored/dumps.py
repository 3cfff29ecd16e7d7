"""A ledger as text, with its own schema, so that loading it needs nothing of today's tables."""

import base64
import json
import shutil
import struct
import sys
import zlib
from datetime import UTC, datetime, timedelta

from sqlalchemy import ARRAY, DateTime, LargeBinary, MetaData, create_engine, make_url, select

from tests.support.processes import Process, free_port
from tests.support.project import environment

# A loaded ledger seems to have been dumped this long ago, whatever the date. So its leases have
# ended, and its questions and deadlines have not.
AGE = timedelta(hours=1)


def dump(url, file):
    """Writes a row a line, parents first. Times become seconds from now, and bytes zlib text."""
    engine, now = _engine(url), datetime.now(UTC).replace(tzinfo=None)

    def as_text(value):
        if isinstance(value, datetime):
            return (value.replace(tzinfo=None) - now).total_seconds()
        return base64.b64encode(zlib.compress(value, 9)).decode()

    with engine.connect() as connection, file.open("w") as lines:
        for table in _tables(connection).sorted_tables:
            for row in connection.execute(select(table).order_by(*table.primary_key)).mappings():
                given = {name: value for name, value in row.items() if value is not None}
                _convert_wait_ends(given, lambda end: as_text(datetime.fromisoformat(end)))
                print(json.dumps([table.name, given], default=as_text), file=lines)
    engine.dispose()


def load(folder, url, rows=None):
    """`rows` is another folder with a ledger of the same schema."""
    engine, then = _engine(url), datetime.now(UTC) - AGE

    def from_text(kind, value):
        if isinstance(kind, DateTime):
            return then + timedelta(seconds=value)
        if not isinstance(kind, LargeBinary | ARRAY):
            return value
        data = zlib.decompress(base64.b64decode(value))
        # An embedding is packed floats on SQLite, and an array on PostgreSQL.
        return [*struct.unpack(f"<{len(data) // 4}f", data)] if isinstance(kind, ARRAY) else data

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
            _convert_wait_ends(row, lambda end: (then + timedelta(seconds=end)).isoformat())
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
    for pattern in ("*.toml", "*.json", "*.py"):
        for file in stored.glob(pattern):
            shutil.copy(file, folder)


def start_worker(folder, name, **variables):
    arguments = ["-m", "holdover", "worker", "--name", name, "--concurrency", 20]
    return _start(folder, name, arguments, variables)


def start_serve(folder):
    """Gives the process and its port, on which it does not listen yet."""
    port = free_port()
    return _start(folder, "serve", ["-m", "holdover", "serve", "--port", port], {}), port


def start_studio(folder, exits, **variables):
    """The process is killed with `exits`. Gives its address."""
    port = free_port()
    process = _start(folder, "studio", ["studio.py", port], variables)
    exits.callback(process.kill)
    process.wait_for_port(port)
    return f"http://127.0.0.1:{port}/mcp"


def _start(folder, name, arguments, variables):
    command, log = [sys.executable, *arguments], folder / f"{name}.log"
    return Process(command, log, cwd=folder, env=environment() | variables)


def _convert_wait_ends(row, convert):
    """Of the times that lie within JSON, only these are ever compared with the clock."""
    if "waiting_for" in row:
        waits = json.loads(row["waiting_for"])
        for wait in waits:
            if wait["until"] is not None:
                wait["until"] = convert(wait["until"])
        row["waiting_for"] = json.dumps(waits, separators=(",", ":"))


def _engine(url):
    url = make_url(url)
    is_sqlite = url.get_backend_name() == "sqlite"
    return create_engine(url if is_sqlite else url.set(drivername="postgresql+psycopg"))


def _tables(connection):
    found = MetaData()
    found.reflect(connection)
    return found
