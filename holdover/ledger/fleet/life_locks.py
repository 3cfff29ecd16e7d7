"""A lock that the system frees when a worker dies, so that death is seen sooner than silence."""

import contextlib
import fcntl
import os
import select
import time
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any, Protocol

from sqlalchemy import Connection, func, text

from holdover.ledger.connection.database import Database
from holdover.ledger.connection.engines import is_pooled
from holdover.ledger.sql.transaction import Transaction

# The first half of each advisory lock's key, which sets Holdover's locks apart from others.
_LOCK_CLASS = 0x486F6C64
# Trying a lock costs the same however many there are, which reading pg_locks does not. A worker
# that wants its lock back in that very instant goes without it until its next heartbeat.
_FREE = text(
    "SELECT key FROM unnest(CAST(:keys AS integer[])) AS key "
    f"WHERE CASE WHEN pg_try_advisory_lock_shared({_LOCK_CLASS}, key) "
    f"THEN pg_advisory_unlock_shared({_LOCK_CLASS}, key) END"
)

# The descriptors through which this process holds its locks.
_held: set[int] = set()


def _leave_locks_to_parent() -> None:
    """Give up the locks in a forked child, which would hold them after the worker's death."""
    while _held:
        # The descriptor is replaced and not closed, as an inherited object still owns its number.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), _held.pop(), inheritable=False)


os.register_at_fork(after_in_child=_leave_locks_to_parent)


class LifeLock(Protocol):
    def hold(self) -> bool:
        """Take the lock unless it is held already. Returns False where such a lock cannot work."""

    def watch(self, seconds: float) -> bool:
        """Wait for this long, or return True as soon as the lock is lost."""

    def release(self) -> None: ...


def life_lock(database: Database, worker_id: str) -> LifeLock:
    if database.engine.dialect.name == "sqlite":
        return _FileLock(_lock_file(database.url.database, worker_id))
    return _AdvisoryLock(database, _key(worker_id))


def freed(tx: Transaction, worker_ids: Collection[str]) -> set[str]:
    """Return those of the workers whose lock nobody holds."""
    if not worker_ids:
        return set()
    if tx.connection.dialect.name == "sqlite":
        path = tx.connection.engine.url.database
        return {each for each in worker_ids if _is_free(_lock_file(path, each))}
    free = set(tx.execute(_FREE, {"keys": [_key(each) for each in worker_ids]}).scalars())
    return {each for each in worker_ids if _key(each) in free}


def freed_means_dead(tx: Transaction) -> bool:
    """Whether a freed lock proves death.

    A live worker keeps its file lock, but loses an advisory lock when a connection breaks.
    """
    return tx.connection.dialect.name == "sqlite"


def remove_lock_file(tx: Transaction, worker_id: str) -> None:
    if tx.connection.dialect.name == "sqlite":
        _lock_file(tx.connection.engine.url.database, worker_id).unlink(missing_ok=True)


class _FileLock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: IO[bytes] | None = None

    def hold(self) -> bool:
        if self._file is None or not self._path.exists():
            self.release()
            self._path.parent.mkdir(exist_ok=True)
            # The file gets its name only once it is locked, so that nobody ever finds it free.
            draft = self._path.with_suffix(".new")
            self._file = draft.open("wb")
            _held.add(self._file.fileno())
            fcntl.flock(self._file, fcntl.LOCK_EX)
            draft.rename(self._path)
        return True

    def watch(self, seconds: float) -> bool:
        time.sleep(seconds)
        return False

    def release(self) -> None:
        if self._file:
            _held.discard(self._file.fileno())
            self._file.close()
            self._file = None


class _AdvisoryLock:
    def __init__(self, database: Database, key: int) -> None:
        self._database = database
        self._key = key
        self._connection: Connection | None = None
        self._descriptor = -1
        self._cannot_work = False

    def hold(self) -> bool:
        if self._connection is None and not self._cannot_work:
            with self._database.raising_unavailable(), contextlib.ExitStack() as unless_held:
                connection = unless_held.enter_context(self._database.engine.connect())
                self._cannot_work = is_pooled(connection)
                take = func.pg_try_advisory_lock(_LOCK_CLASS, self._key).select()
                if not self._cannot_work and connection.execute(take).scalar():
                    connection.commit()
                    unless_held.pop_all()
                    driver: Any = connection.connection.driver_connection
                    self._connection, self._descriptor = connection, driver.fileno()
                    _held.add(self._descriptor)
        return self._connection is not None

    def watch(self, seconds: float) -> bool:
        if self._connection is None:
            time.sleep(seconds)
            return False
        # The server says nothing on an idle connection, except that it is closing it.
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        if lost := bool(poller.poll(seconds * 1000)):
            self.release()
        return lost

    def release(self) -> None:
        if self._connection:
            _held.discard(self._descriptor)
            self._connection.invalidate()
            self._connection.close()
            self._connection = None


def _key(worker_id: str) -> int:
    return int(worker_id[-8:], 16) >> 1


def _lock_file(database_path: str | None, worker_id: str) -> Path:
    return Path(f"{database_path}-workers", worker_id)


def _is_free(path: Path) -> bool:
    """Whether the lock file exists and is unlocked.

    A missing or unreadable file proves nothing, and the lease then decides. The file may have been
    deleted, or lie in a folder that only another container sees.
    """
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
