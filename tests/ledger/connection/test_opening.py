from datetime import UTC, datetime

from sqlalchemy import text


def test_a_transaction_has_its_isolation_its_timeouts_and_the_time(postgres_ledger):
    names = "transaction_isolation", "lock_timeout", "idle_in_transaction_session_timeout"

    def look(tx):
        return tx.now, [tx.execute(text(f"SHOW {name}")).scalar() for name in names]

    database, before = postgres_ledger.database, datetime.now(UTC)
    (read_at, of_read), (written_at, of_write) = database.read(look), database.write(look)
    assert before < read_at < written_at < datetime.now(UTC)
    assert of_read == ["repeatable read", "10s", "5s"]
    assert of_write == ["read committed", "10s", "5s"]
    with database.engine.connect() as connection:  # A pooler may give it to anyone next.
        assert connection.scalar(text("SHOW lock_timeout")) == "0"
