"""Fills a ledger with old jobs in SQL, which is some hundred times quicker than running them.

`busy` owns half of the finished operations and three open questions, `quiet` a quarter and none.
`boss` approves a quarter of the questions. The agent `rare` ran only the oldest operations, and
every hundredth operation is on the thread `long`.
"""

import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Table

from holdover.ledger.connection.database import Database
from holdover.ledger.questions.asks import Ask
from holdover.ledger.sql import tables

_WORDS = "Read the ticket, look up the last orders of the customer, and draft a reply."
# SQLite slows down as its write-ahead log grows.
_PER_TRANSACTION = 10_000
_ID = "'op-' || (10000000 + n)"
_QUESTION_ID = "'q_' || (10000000 + n)"


def operation_id(number: int) -> str:
    return f"op-{10_000_000 + number}"


def add_finished(database: Database, count: int) -> None:
    """Adds finished jobs 1 to `count`. Every tenth had a question, which was answered."""
    with database.engine.begin() as connection:
        connection.execute(
            tables.threads.insert(), {"thread": "long", "agent": "clerk", "user": "busy"}
        )
    for first in range(1, count + 1, _PER_TRANSACTION):
        _add_finished(database, first, min(count, first + _PER_TRANSACTION - 1))


def _add_finished(database: Database, first: int, last: int) -> None:
    with database.engine.begin() as connection:
        rows = _Rows(connection, first, last)
        _add_operations(
            rows,
            status="CASE WHEN n % 97 = 1 THEN 'failed' ELSE 'completed' END",
            user="CASE n % 4 WHEN 1 THEN 'quiet' WHEN 3 THEN 'u' || n % 1000 ELSE 'busy' END",
            agent="CASE WHEN n < 100 THEN 'rare' ELSE 'clerk' END",
            thread="CASE WHEN n % 100 = 0 THEN 'long' END",
            result=_json({"text": _WORDS, "output": {}}),
        )
        _add_work(rows, "completed")
        asked = _Rows(connection, first, last, "n % 10 = 0")
        _add_questions(asked, "answered")
        asked.add(
            tables.answers,
            question_id=_QUESTION_ID,
            action="'accept'",
            content="'{}'",
            answered_at=asked.moment(),
        )


def add_parked(database: Database, first: int, count: int) -> None:
    last = first + count - 1
    owner = f"CASE WHEN n > {last - 4} THEN 'busy' ELSE 'u' || n % 1000 END"
    with database.engine.begin() as connection:
        rows = _Rows(connection, first, last)
        _add_operations(rows, status="'waiting_for_input'", user=owner)
        _add_work(rows, "parked")
        _add_questions(rows, "open")
        rows.add(
            tables.inboxes,
            question_id=_QUESTION_ID,
            user=f"CASE WHEN n % 4 = 0 THEN 'boss' ELSE {owner} END",
            asked_at=rows.moment(),
            number="3",
        )


def add_sleeping(database: Database, first: int, count: int, agent: str) -> None:
    """Adds jobs that wake in three days."""
    with database.engine.begin() as connection:
        rows = _Rows(connection, first, first + count - 1)
        end = rows.moment(days=3)
        until = (datetime.now(UTC) + timedelta(days=3)).isoformat()
        wait = {"key": "k", "kind": "time", "name": None, "until": until}
        _add_operations(
            rows, agent=f"'{agent}'", status="'waiting'", waiting_for=_json([wait]), wake_at=end
        )
        _add_work(rows, "suspended")
        rows.add(tables.waits, operation_id=_ID, key="'k'", until=end)


def add_queued(database: Database, first: int, count: int) -> None:
    """As if submitted one by one, so that each has a message on the broker."""
    with database.engine.begin() as connection:
        rows = _Rows(connection, first, first + count - 1)
        at = rows.moment()
        _add_operations(rows, status="'queued'", token="0", due_at=at, published_at=at)


class _Rows:
    """Inserts a row for each `n` of a range. The values are SQL."""

    def __init__(self, connection: Connection, first: int, last: int, where: str = "true") -> None:
        self.connection = connection
        self.is_sqlite = connection.dialect.name == "sqlite"
        series = f"generate_series({first}, {last}) AS n"
        if self.is_sqlite:
            more = f"SELECT n + 1 FROM s WHERE n < {last}"
            series = f"(WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL {more}) SELECT n FROM s)"
        else:  # Checking foreign keys would take most of the time.
            connection.exec_driver_sql("SET LOCAL session_replication_role = replica")
        self._source = f"FROM {series} WHERE {where}"

    def moment(self, days: int = -1) -> str:
        """A hundredth of a second later in each row."""
        start = f"'{datetime.now(UTC) + timedelta(days=days):%Y-%m-%d %H:%M:%S}'"
        if self.is_sqlite:
            return f"strftime('%Y-%m-%d %H:%M:%f000', julianday({start}) + n / 8640000.0)"
        return f"timestamp {start} AT TIME ZONE 'UTC' + n * interval '10 ms'"

    def body(self, size: int) -> str:
        return f"zeroblob({size})" if self.is_sqlite else f"decode(repeat('00', {size}), 'hex')"

    def add(self, table: Table, **values: str) -> None:
        columns = ", ".join(f'"{name}"' for name in values)
        chosen = ", ".join(values.values())
        sql = f"INSERT INTO {table.name} ({columns}) SELECT {chosen} {self._source}"
        self.connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


def _add_operations(rows: _Rows, **values: str) -> None:
    counters = ["resumed_token", "deaths", "failures", "model_calls"]
    usual = dict.fromkeys([*counters, "input_tokens", "output_tokens"], "0") | {
        "operation_id": _ID,
        "agent": "'clerk'",
        "thread_id": _ID,
        "digest": f"'{'d' * 64}'",
        "queue": "'run'",
        "token": "1",
        "event_count": "4",
        "created_at": rows.moment(),
        "updated_at": rows.moment(),
    }
    rows.add(tables.operations, **usual | values)
    rows.add(tables.inputs, operation_id=_ID, input=_json({"messages": [_WORDS]}))


def _add_work(rows: _Rows, ending: str) -> None:
    at = rows.moment()
    its = {"operation_id": _ID}
    for number, kind in enumerate(["submitted", "claimed", "model_called", ending], 1):
        data = _json({"agent": "clerk", "worker": "w1"})
        rows.add(tables.events, **its, number=str(number), at=at, kind=f"'{kind}'", data=data)
    rows.add(tables.attempts, **its, token="1", started_at=at)
    rows.add(
        tables.calls,
        **its,
        call_id=_ID,
        place="'{}'",
        name="'shop__orders'",
        arguments=_json({"customer": 7}),
        safety="'{}'",
        result=_json({"text": _WORDS}),
    )
    sent = {"sent_at": at, "deadline": at, "request": "'{}'", "outcome": "'result'"}
    rows.add(tables.rounds, call_id=_ID, number="1", token="1", **sent)
    names = {"thread_id": _ID, "namespace": "''", "checkpoint_id": "'cp'", "base_id": "'cp'"}
    rows.add(tables.checkpoints, **its, **names, body=rows.body(300))


def _add_questions(rows: _Rows, status: str) -> None:
    form = Ask("k", "form", _WORDS, ["accept", "decline"])
    approval = Ask("k", "approval", _WORDS, ["accept", "decline"], approvers=["boss"])
    rows.add(
        tables.questions,
        question_id=_QUESTION_ID,
        operation_id=_ID,
        number="3",
        key="'k'",
        request_type="CASE WHEN n % 4 = 0 THEN 'approval' ELSE 'form' END",
        ask=f"CASE WHEN n % 4 = 0 THEN {_json(asdict(approval))} ELSE {_json(asdict(form))} END",
        status=f"'{status}'",
        times_asked="1",
        ttl_seconds="259200",
        asked_at=rows.moment(),
        expires_at=rows.moment(days=2),
    )


def _json(value: Any) -> str:
    return f"'{json.dumps(value)}'"
