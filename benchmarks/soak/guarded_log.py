"""The guarded server's log: a table, as its effects are written in the server's transactions."""

import psycopg
from sqlalchemy import text

from benchmarks.soak.judge import Effect

APPEND = text("INSERT INTO effects VALUES (:item, :answers, :receipt)")


def create(url: str) -> None:
    with psycopg.connect(url) as connection:
        # It has no unique key, which would hide the repeats that the judge looks for.
        connection.execute("CREATE TABLE effects (item text, answers text[], receipt text)")


def effects(url: str) -> list[Effect]:
    with psycopg.connect(url) as connection:
        rows = connection.execute("SELECT item, answers, receipt FROM effects")
        return [Effect(*row) for row in rows]
