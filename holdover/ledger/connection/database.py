"""Runs ledger functions, each in a transaction."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from holdover.config import Config
from holdover.errors import Unavailable
from holdover.ledger import lifecycle
from holdover.ledger.connection.engines import database_url, for_reading, open_engine
from holdover.ledger.connection.opening import open_transaction
from holdover.ledger.limits import admission
from holdover.ledger.limits.lines import Limits, Lines
from holdover.ledger.outbox import Notices, Subscriptions, notification_channels
from holdover.ledger.sql.project import Project
from holdover.ledger.sql.tables import events
from holdover.ledger.sql.transaction import Extension, Message, Transaction
from holdover.ledger.state.leaked_secrets import OwnSecrets
from holdover.telemetry.log import log

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate[Transaction, P], T]
Publish = Callable[[Sequence[Message]], None]

# This is longer than an idle transaction may last, so a frozen process's locks are outwaited.
_LOCK_SECONDS = 10
_DEADLOCK, _LOCK_TIMEOUT = "40P01", "55P03"
_DEADLOCK_PAUSE_SECONDS = 0.1
_TRIES = 3
# A job that one line admits may join the next. The caller must not wait for a long chain.
_ROUNDS_OF_ADMITTING = 4


class CommitInDoubt(Unavailable):
    """The connection broke during the commit. `Database.committed` can tell how it went."""

    def __init__(self, message: str, transaction: Transaction, value: Any) -> None:
        super().__init__(message)
        self.transaction = transaction
        self.value = value


class Blocked(Unavailable):
    """Another transaction held a lock for longer than this one would wait."""


class Silent(Unavailable):
    """The server stopped answering. It keeps that transaction's locks for a few seconds more."""


class _Habits(threading.local):
    """How one thread uses the database."""

    lock_seconds: float = _LOCK_SECONDS
    keeps_connection = False
    connection: Connection | None = None


class Database:
    def __init__(self, config: Config, publish: Publish = lambda messages: None) -> None:
        """`publish` tells the broker, after each commit, which operations have become due."""
        self.url = database_url(config)
        self.engine = open_engine(self.url)
        self._publish = publish
        self._habits = _Habits()
        self._lines = Lines.of(config)
        self._project = Project.of(config)
        self._secrets = OwnSecrets(config.environment)
        self._reader = for_reading(self.engine)
        self._subscriptions = Subscriptions(
            {name: each.kinds for name, each in config.webhooks.items()}
        )
        self._channels = notification_channels(config)

    @property
    def address(self) -> str:
        """Where the database is, without its password."""
        return str(self.url.set(drivername=self.url.get_backend_name(), query={}))

    @contextlib.contextmanager
    def serving(self, *, lock_seconds: float = _LOCK_SECONDS) -> Iterator[None]:
        """Give this thread's writes a connection of their own, which reads cannot take away."""
        habits = self._habits
        habits.keeps_connection, habits.lock_seconds = True, lock_seconds
        try:
            yield
        finally:
            self._give_back_connection()
            del habits.keeps_connection, habits.lock_seconds

    def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        def once() -> T:
            with self._reader.connect() as connection:
                value = work(self.begin(connection), *args, **kwargs)
                connection.commit()  # After a rollback, psycopg drops its prepared statements.
                return value

        return self._patiently(once)

    def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        tx, value = self._commit(work, *args, **kwargs)
        self.follow_up(tx)
        return value

    def follow_up(self, committed: Transaction) -> None:
        """Publish a commit's messages and admit the next jobs. If that fails, a sweep does it."""
        try:
            changed = self._announce(committed)
            for _ in range(_ROUNDS_OF_ADMITTING):
                lines, changed = sorted(changed), set()
                for start in range(0, len(lines), admission.LINES_AT_ONCE):
                    tx, _ = self._commit(
                        lifecycle.admit, lines[start : start + admission.LINES_AT_ONCE]
                    )
                    changed |= self._announce(tx)
        except Exception as error:  # The caller's own write stands, and must not be made again.
            log.warning("The next jobs wait for a sweep. %s", error)

    def _announce(self, committed: Transaction) -> set[str]:
        """Publish a transaction's messages, and return the limits' lines that it has changed."""
        if committed.messages:
            self._publish(committed.messages)
        return set(filter(self._lines.limit, committed.extension(Limits).changed_lines))

    def _commit(
        self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> tuple[Transaction, T]:
        def once() -> tuple[Transaction, T]:
            with self._connect_to_write() as connection:
                tx = self.begin(connection)
                value = work(tx, *args, **kwargs)
                tx.finish()
                try:
                    connection.commit()
                except DBAPIError as error:
                    raise CommitInDoubt(self._explain(error), tx, value) from error
                return tx, value

        return self._patiently(once)

    @contextlib.contextmanager
    def _connect_to_write(self) -> Iterator[Connection]:
        habits = self._habits
        if not habits.keeps_connection:
            with self.engine.connect() as connection:
                yield connection
            return
        connection = habits.connection = habits.connection or self.engine.connect()
        try:
            yield connection
        except BaseException:
            self._give_back_connection()
            raise

    def _give_back_connection(self) -> None:
        connection, self._habits.connection = self._habits.connection, None
        if connection:
            connection.close()

    def begin(self, connection: Connection) -> Transaction:
        extensions = Limits(self._lines), self._subscriptions, Notices(self._channels)
        settings = self._project, self._secrets
        return begin(connection, *extensions, *settings, lock_seconds=self._habits.lock_seconds)

    def committed(self, doubted: Transaction) -> bool:
        """Whether a commit in doubt went through, as it did if its first event is stored."""
        if (event := doubted.first_event) is None:
            return False

        def look(tx: Transaction) -> bool:
            tx.lock([event["operation_id"]])  # Waits for the doubted transaction, if it lives on.
            same = (events.c[name] == event[name] for name in ("operation_id", "number", "at"))
            return tx.execute(select(events.c.kind).where(*same)).first() is not None

        return self.write(look)

    def close(self) -> None:
        self.engine.dispose()

    @contextlib.contextmanager
    def raising_unavailable(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, PoolTimeout) as error:
            if getattr(getattr(error, "orig", None), "sqlstate", None) == _LOCK_TIMEOUT:
                raise Blocked(
                    f"Another transaction in {self.address} holds a lock that this request needs, "
                    "as an application's does until it commits a submit. Try again."
                ) from error
            if _means_unavailable(error):
                raise (Silent if _is_silence(error) else Unavailable)(
                    self._explain(error)
                ) from error
            raise

    def _patiently(self, once: Callable[[], T]) -> T:
        """Try again after a deadlock, or after finding that a pooled connection had died."""
        with self.raising_unavailable():
            for _ in range(_TRIES - 1):
                try:
                    return once()
                except DBAPIError as error:
                    deadlock = getattr(error.orig, "sqlstate", None) == _DEADLOCK
                    # A thread inside `serving` retries by itself, and must learn of the silence.
                    is_told = _is_silence(error) and self._habits.keeps_connection
                    if is_told or not (deadlock or error.connection_invalidated):
                        raise
                    # Without a pause, this transaction may retake its first lock before the other
                    # one wakes.
                    if deadlock:
                        time.sleep(_DEADLOCK_PAUSE_SECONDS)
            return once()

    def _explain(self, error: DBAPIError | PoolTimeout) -> str:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        remedy = "Check that it is up and that `database` in the config is right, then try again."
        if "read-only" in cause:
            remedy = "It takes no writes, as during a failover. Try again."
        if _is_damage(error):
            remedy = "The file is damaged, or is no ledger. Restore it, or name another `database`."
        return f"Cannot use the database {self.address}: {cause}. {remedy}"


def begin(
    connection: Connection, *extensions: Extension, lock_seconds: float = _LOCK_SECONDS
) -> Transaction:
    """Open a transaction on the database's clock, which for SQLite is this machine's."""
    if connection.dialect.name == "sqlite":
        connection.begin()
        return Transaction(connection, datetime.now(UTC), extensions)
    return Transaction(connection, open_transaction(connection, lock_seconds), extensions)


def _is_silence(error: DBAPIError | PoolTimeout) -> bool:
    return getattr(getattr(error, "orig", None), "is_silence", False)


def _is_damage(error: DBAPIError | PoolTimeout) -> bool:
    code = getattr(getattr(error, "orig", None), "sqlite_errorcode", 0)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _means_unavailable(error: DBAPIError | PoolTimeout) -> bool:
    if isinstance(error, PoolTimeout) or error.connection_invalidated or _is_damage(error):
        return True
    # Class 54 is a row past one of PostgreSQL's limits, which no amount of waiting fixes.
    past_limit = str(getattr(error.orig, "sqlstate", "")).startswith("54")
    return isinstance(error, OperationalError | InterfaceError) and not past_limit
