"""Users' OAuth tokens and unfinished flows. The ledger sees them only encrypted."""

from sqlalchemy import select

from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import tokens
from holdover.ledger.sql.transaction import Transaction


def get(tx: Transaction, name: str) -> bytes | None:
    is_live = tokens.c.expires_at.is_(None) | (tokens.c.expires_at > tx.now)
    return tx.execute(select(tokens.c.sealed).where(tokens.c.name == name, is_live)).scalar()


def names(tx: Transaction) -> list[str]:
    return list(tx.execute(select(tokens.c.name)).scalars())


def swap(
    tx: Transaction,
    name: str,
    seen: bytes | None,
    sealed: bytes | None,
    user: str | None = None,
    ttl_seconds: float | None = None,
) -> bool:
    """Store `sealed` unless the value has changed since it was `seen`. None means no value."""
    row = {
        "sealed": sealed,
        "user": user,
        "expires_at": None if ttl_seconds is None else tx.after(ttl_seconds),
    }
    if seen is None:
        tx.execute(tokens.delete().where(tokens.c.expires_at <= tx.now))
        return bool(bulk.insert_new(tx, tokens, ["name"], [(name,)], row))
    change = tokens.delete() if sealed is None else tokens.update().values(row)
    return tx.execute(change.filter_by(name=name, sealed=seen)).rowcount == 1


def reseal(tx: Transaction, name: str, seen: bytes, sealed: bytes) -> bool:
    """Store the same value under another encryption key, unless it changed since it was `seen`."""
    change = tokens.update().filter_by(name=name, sealed=seen).values(sealed=sealed)
    return tx.execute(change).rowcount == 1


def forget(tx: Transaction, user: str) -> int:
    return tx.execute(tokens.delete().filter_by(user=user)).rowcount
