"""The server's own tables. JSON is kept as ASCII text, which holds any string."""

import secrets

from sqlalchemy import Column, Connection, Double, MetaData, Table, Text, select

from holdover.servers.database import lock

metadata = MetaData()

calls = Table(
    "holdover_server_calls",
    metadata,
    Column("call_id", Text, primary_key=True),
    Column("tool", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("result", Text),
    Column("questions", Text, nullable=False, default="{}"),
    Column("drafts", Text, nullable=False, default="{}"),
    Column("permits", Text, nullable=False, default="[]"),
    # Set from before an outside effect until its outcome is recorded.
    Column("lease", Text),
    Column("lease_ends_at", Double),
    Column("doubt", Text),
    Column("used_at", Double, nullable=False, index=True),
)

keys = Table(
    "holdover_server_keys",
    metadata,
    Column("purpose", Text, primary_key=True),
    Column("secret", Text, nullable=False),
)


def create(connection: Connection, authors_tables: MetaData | None) -> None:
    lock(connection, "tables", wait=True)  # Replicas start at once.
    metadata.create_all(connection)
    if authors_tables is not None:
        authors_tables.create_all(connection)


def shared_state_key(connection: Connection) -> str:
    """Returns the key that seals `requestState`. The first replica to ask generates it."""
    lock(connection, "keys", wait=True)
    secret: str | None = connection.scalar(select(keys.c.secret).filter_by(purpose="requestState"))
    if secret is None:
        secret = secrets.token_hex(32)
        connection.execute(keys.insert().values(purpose="requestState", secret=secret))
    return secret
