"""Secrets that a tool or a node has put into a job's content.

A reader may lack the worker's variables, or have newer ones, and must hide these all the same.
"""

from sqlalchemy import bindparam, exists, select

from holdover.digest import digest
from holdover.ledger.sql.tables import leaked_secrets
from holdover.ledger.sql.transaction import Lease, Transaction

THREAD_HAS_ANY = exists().where(leaked_secrets.c.thread_id == bindparam("thread_id"))


def note(tx: Transaction, lease: Lease, name: str, value: str) -> None:
    thread_id = tx.fence(lease).thread_id
    row = {"thread_id": thread_id, "digest": digest(value), "name": name, "value": value}
    tx.insert(leaked_secrets, on_conflict="ignore", **row)


def of_thread(tx: Transaction, thread_id: str) -> dict[str, str]:
    """Return each secret value with the name to show in its place."""
    found = select(*leaked_secrets.c["value", "name"]).filter_by(thread_id=thread_id)
    return {row.value: row.name for row in tx.execute(found)}
