"""Begins a PostgreSQL transaction, sets it up and reads the clock, all in one round trip."""

from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import Connection

# These are set for each transaction, because a pooler does not keep a session's settings.
_SETTINGS = {
    # Frees the rows that a frozen process has locked.
    "idle_in_transaction_session_timeout": "5s",
    # Rows are found by an index. A plan that was made while a table was small would read all of
    # it, and keep doing so as it grows.
    **dict.fromkeys(["enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
}
_EPOCH = datetime.fromtimestamp(0, UTC)
# A number reads the same under any DateStyle and TimeZone.
_CLOCK = "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)"


def open_transaction(connection: Connection, lock_seconds: float) -> datetime:
    """Begin a transaction, and return the database's time."""
    is_reading = "reading" in connection.get_execution_options()
    notes = connection.info
    notes["opening"] = _statements(is_reading, lock_seconds)
    connection.begin()
    return _EPOCH + timedelta(microseconds=int(notes.pop("microseconds")))


def do_begin(dbapi_connection: Any) -> None:
    """Replace the dialect's `do_begin`, so that SQLAlchemy handles its errors as usual."""
    notes = dbapi_connection.info
    if statements := notes.pop("opening", None):
        notes["microseconds"] = dbapi_connection.driver_connection.run_script(statements)


@cache
def _statements(is_reading: bool, lock_seconds: float) -> bytes:
    begin = f"BEGIN ISOLATION LEVEL {'REPEATABLE READ' if is_reading else 'READ COMMITTED'}"
    settings = _SETTINGS | {"lock_timeout": f"{round(lock_seconds * 1000)}ms"}
    setting = (f"SET LOCAL {name} = '{value}'" for name, value in settings.items())
    return "; ".join([begin, *setting, _CLOCK]).encode()
