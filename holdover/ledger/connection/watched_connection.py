"""A PostgreSQL connection that gives up on a server which has gone silent.

Keepalives do not notice a proxy that holds a connection open and passes nothing on, and the
server's own timeouts cannot reach a client that way. Slow is not silent, though. So after a few
seconds the server is asked, on another connection, whether it is still at work.
"""

import contextlib
import select
import time
from collections.abc import Callable, Generator
from typing import Any, Self

import psycopg
from psycopg import generators

SILENT_SECONDS = 3
# No statement but a migration's has a reason to take this long.
LONGEST_STATEMENT_SECONDS = 120
# This limit applies when the server cannot say whether it is at work: it is full, behind a pooler,
# or tracks no activities.
LONGEST_UNSEEN_STATEMENT_SECONDS = 20

_IS_AT_WORK = (
    "SELECT nullif(state, 'disabled') = 'active' AND wait_event_type IS DISTINCT FROM 'Client' "
    "FROM pg_stat_activity WHERE pid = %s"
)


class _Silence(psycopg.OperationalError):
    is_silence = True


class _Cursor(psycopg.Cursor[Any]):
    @property
    def description(self) -> Any:
        """Return only what SQLAlchemy reads, as psycopg's own costs more than fetching a row."""
        result = self.pgresult
        if result is None or result.status != psycopg.pq.ExecStatus.TUPLES_OK:
            return None
        return [((result.fname(n) or b"").decode(), result.ftype(n)) for n in range(result.nfields)]


class WatchedConnection(psycopg.Connection[Any]):
    is_pooled = False
    is_migrating = False
    _connect_again: Callable[[], psycopg.Connection[Any]] | None = None

    @classmethod
    def connect(cls, *args: Any, **options: Any) -> Self:
        connect = super().connect
        made = connect(*args, **options)
        made.cursor_factory = _Cursor
        made._connect_again = lambda: connect(*args, **options)
        return made

    def run_script(self, statements: bytes) -> bytes | None:
        """Run statements, and return the last one's first cell.

        A cursor would send a BEGIN first.
        """
        self.pgconn.send_query(statements)
        last = self.wait(generators.execute(self.pgconn))[-1]
        if last.status != psycopg.pq.ExecStatus.TUPLES_OK:
            raise psycopg.errors.error_from_result(last, encoding=self.info.encoding)
        cell: bytes | None = last.get_value(0, 0)
        return cell

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._watching(gen), *args, **options)

    def _watching(self, work: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Run `work`, checking for silence. psycopg resumes it ten times a second in any case."""
        began = heard_at = time.monotonic()
        try:
            wanted = next(work)
            while True:
                ready = yield wanted
                if ready:
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > SILENT_SECONDS:
                    self._give_up_unless_at_work(time.monotonic() - began)
                    heard_at = time.monotonic()
                wanted = work.send(ready)
        except StopIteration as end:
            return end.value

    def _give_up_unless_at_work(self, seconds: float) -> None:
        is_at_work = None if self.is_pooled or self.is_migrating else self._is_at_work()
        limit = LONGEST_STATEMENT_SECONDS if is_at_work else LONGEST_UNSEEN_STATEMENT_SECONDS
        # The answer may have come while the server was being asked.
        is_heard = self.is_migrating or _has_input(self.fileno())
        if is_heard or (is_at_work is not False and seconds < limit):
            return
        self.pgconn.finish()
        raise _Silence(f"it has not answered in {seconds:.0f} s")

    def _is_at_work(self) -> bool | None:
        """Ask the server whether it is running this statement. Returns None if it cannot say."""
        if self._connect_again is None:  # This is the connection that asks.
            return False
        try:
            with contextlib.closing(self._connect_again()) as other:
                other.autocommit = True
                found = other.execute(_IS_AT_WORK, [self.info.backend_pid]).fetchone()
        except (psycopg.errors.ConnectionTimeout, _Silence):
            return False
        except psycopg.Error:
            return None
        is_at_work: bool | None = found[0] if found else False
        return is_at_work


def _has_input(socket: int) -> bool:
    poller = select.poll()
    poller.register(socket, select.POLLIN)
    return bool(poller.poll(0))
