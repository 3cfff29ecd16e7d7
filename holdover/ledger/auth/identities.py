"""API keys, login links and browser sessions. Only a hash of each secret is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import bindparam, select

from holdover.errors import NotFound
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import keys, sessions
from holdover.ledger.sql.transaction import Transaction

Role = Literal["user", "service", "operator"]

KEY_PREFIX = "hk_"
# A server trusts a key for this long after it began to look it up.
KEY_CACHE_SECONDS = 0.5
LINK_SECONDS = 3600
SESSION_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Principal:
    """An authenticated caller. An operator may also be a user, and a service never is."""

    role: Role
    user: str | None
    # How history names them.
    name: str
    key_id: str | None = None

    @property
    def is_operator(self) -> bool:
        return self.role == "operator"


@dataclass(frozen=True)
class Key:
    key_id: str
    role: Role
    user: str | None
    name: str
    created_at: datetime
    revoked_at: datetime | None


_KEYS = select(*(keys.c[name] for name in Key.__dataclass_fields__))
_LIVE_KEY = _KEYS.where(keys.c.hash == bindparam("hash"), keys.c.revoked_at.is_(None))


def create_key(tx: Transaction, role: Role, user: str | None, name: str | None) -> tuple[Key, str]:
    """Return a new key's record and its secret, which cannot be read again."""
    key_id, secret = f"k_{secrets.token_hex(6)}", f"{KEY_PREFIX}{secrets.token_urlsafe(32)}"
    key = Key(key_id, role, user, name or user or f"{role} {key_id}", tx.now, None)
    tx.insert(keys, **vars(key), hash=hash_of(secret))
    return key, secret


def all_keys(tx: Transaction) -> list[Key]:
    return [Key(*row) for row in tx.execute(_KEYS.order_by(keys.c.created_at))]


def revoke_key(tx: Transaction, key_id: str) -> None:
    """Revoke a key and its sessions. Servers may accept it for `KEY_CACHE_SECONDS` more."""
    if (row := tx.execute(_KEYS.where(keys.c.key_id == key_id)).first()) is None:
        raise NotFound(f"There is no key {key_id!r}. See the keys' IDs: holdover keys list")
    tx.update(keys, key_id=key_id, revoked_at=row.revoked_at or tx.now)


def holder_of_key(tx: Transaction, secret: str) -> Principal | None:
    row = tx.execute(_LIVE_KEY, {"hash": hash_of(secret)}).first()
    return Principal(row.role, row.user, row.name, row.key_id) if row else None


def create_link(tx: Transaction, principal: Principal) -> str:
    """The secret of a link that logs in once."""
    return _issue(tx, "link", principal, LINK_SECONDS)


def use_link(tx: Transaction, secret: str) -> Principal | None:
    used = sessions.delete().filter_by(hash=hash_of(secret), kind="link")
    row = tx.execute(used.where(sessions.c.expires_at > tx.now).returning(sessions)).first()
    return Principal(row.role, row.user, row.name, row.key_id) if row else None


def begin_session(tx: Transaction, principal: Principal) -> str:
    return _issue(tx, "session", principal, SESSION_SECONDS)


def holder_of_session(tx: Transaction, secret: str) -> Principal | None:
    live = (
        select(sessions)
        .filter_by(hash=hash_of(secret), kind="session")
        .outerjoin(keys)
        .where(sessions.c.expires_at > tx.now, keys.c.revoked_at.is_(None))
    )
    row = tx.execute(live).first()
    return Principal(row.role, row.user, row.name, row.key_id) if row else None


def ended_among(tx: Transaction, key_ids: set[str], session_secrets: set[str]) -> set[str]:
    """Return those of the keys and sessions that are no longer valid."""
    by_hash = {hash_of(secret): secret for secret in session_secrets}
    live_keys = select(keys.c.key_id).where(
        bulk.among(tx, keys.c.key_id, key_ids), keys.c.revoked_at.is_(None)
    )
    live_sessions = (
        select(sessions.c.hash)
        .outerjoin(keys)
        .where(bulk.among(tx, sessions.c.hash, by_hash), sessions.c.expires_at > tx.now)
        .where(keys.c.revoked_at.is_(None))
    )
    live = set(tx.execute(live_keys.union_all(live_sessions)).scalars())
    return key_ids - live | {secret for name, secret in by_hash.items() if name not in live}


def end_session(tx: Transaction, secret: str) -> None:
    tx.execute(sessions.delete().filter_by(hash=hash_of(secret)))


def end_sessions(tx: Transaction, user: str | None) -> int:
    """End a user's sessions and unused login links. With no user, end everyone's."""
    whose = {} if user is None else {"user": user}
    return tx.execute(sessions.delete().filter_by(**whose)).rowcount


def _issue(tx: Transaction, kind: str, principal: Principal, seconds: float) -> str:
    tx.execute(sessions.delete().where(sessions.c.expires_at <= tx.now))
    secret = secrets.token_urlsafe(32)
    expires_at = tx.after(seconds)
    tx.insert(sessions, hash=hash_of(secret), kind=kind, expires_at=expires_at, **vars(principal))
    return secret


def hash_of(secret: str) -> str:
    """Hash a secret with SHA-256. A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
