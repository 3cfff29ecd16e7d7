"""The uses of a ledger whose cost must not grow with it."""

import itertools
from collections.abc import Callable
from functools import partial

from sqlalchemy import text

from benchmarks import history
from benchmarks.fleet import Broker, sweeper_of
from holdover.ledger import views
from holdover.ledger.execution import attempts, calls
from holdover.ledger.fleet import workers
from holdover.ledger.questions import consents
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import CheckpointRow, WritesRow
from holdover.records import Status
from tests.ledger.driver import DONE, Driver, result
from tests.ledger.driver import call as a_call

Uses = dict[str, Callable[[], object]]
_STATE = bytes(600)


class FilledLedger:
    def __init__(self, ledger: Driver, finished: int, parked: int, *, stale: bool = False) -> None:
        """With `stale`, PostgreSQL's statistics date from before anything was parked or queued."""
        self.ledger = ledger
        self._finished, self._parked, self._stale = finished, parked, stale
        self._serial = itertools.count()
        self._broker = Broker()
        history.add_finished(ledger.database, finished)
        if stale:
            self._analyze()
        history.add_parked(ledger.database, finished + 1, parked)
        if not stale:
            self._analyze()

    def uses(self) -> Uses:
        read = self.ledger.read
        inbox = partial(read, views.open_questions, limit=26)
        listing = partial(read, views.newest_operations, limit=51)
        middle = history.operation_id(self._finished // 8 * 4)
        parked = history.operation_id(self._finished + self._parked // 2)
        last = self._finished + self._parked
        question_id = self.ledger.operation(parked).questions[0].question_id
        lately = self.ledger.operation(history.operation_id(last - 20)).updated_at
        return {
            "a job": self._job,
            "a job that asks": partial(self._job, asks=True),
            "a job on a long thread": partial(self._job, thread="long"),
            "a sweep": self._sweep(),
            "status, finished": partial(read, views.operation, middle),
            "status, parked": partial(read, views.operation, parked),
            "inbox, operator": inbox,
            "inbox, operator, a late page": partial(inbox, after=question_id),
            "inbox, user with few questions": partial(inbox, user="busy"),
            "inbox, user with none": partial(inbox, user="quiet"),
            "inbox, approver": partial(inbox, user="boss"),
            "list": listing,
            "list, a late page": partial(listing, before=middle),
            "list by status": partial(listing, status=Status.WAITING),
            "list by user": partial(listing, user="quiet"),
            "list by user and status": partial(listing, user="busy", status=Status.WAITING),
            "list by agent": partial(listing, agent="rare"),
            "list by agent and status": partial(listing, agent="rare", status=Status.WAITING),
            "list by thread": partial(listing, thread="long", limit=10),
            "list of changes": partial(listing, changed_since=lately, limit=20),
            "a consent": partial(self.ledger.write, consents.answer_all, "busy", "shop", "busy"),
            "workers": partial(read, workers.everyone),
        }

    def uses_with_backlog(self, queued: int) -> Uses:
        """This queues the jobs, so it must be measured last."""
        history.add_queued(self.ledger.database, self._finished + self._parked + 1, queued)
        self._broker.queued = queued
        if not self._stale:
            self._analyze()
        return {"a sweep, with a backlog": self._sweep(), "a job, with a backlog": self._job}

    def _sweep(self) -> Callable[[], None]:
        return sweeper_of(self.ledger.database, self.ledger.worker, self._broker).sweep

    def _job(self, *, asks: bool = False, thread: str | None = None) -> None:
        ledger, name = self.ledger, f"job-{next(self._serial)}"
        lease = ledger.start(name, user="busy", thread=thread)
        stream = checkpoints.Stream(thread or name, "")
        ledger.write(checkpoints.put, lease, stream, CheckpointRow(name, None, name, name, _STATE))
        if asks:
            ledger.answer(ledger.park(lease)[0], user="busy")
            lease = ledger.claim(name).lease
        if asks or thread:
            ledger.read(checkpoints.last_of_thread, stream.thread_id)
            ledger.read(checkpoints.lineage, stream, None)
            ledger.read(checkpoints.writes_of, stream, [name])
        ledger.write(checkpoints.put_writes, lease, stream, WritesRow(name, "task", "", _STATE))
        ledger.write(calls.end_round, lease, ledger.send(lease, a_call(name)), result("paid"))
        ledger.write(attempts.complete, lease, DONE)

    def _analyze(self) -> None:
        """What autovacuum would have done by now. Nothing ever analyzes a ledger on SQLite."""
        engine = self.ledger.database.engine
        if engine.dialect.name == "postgresql":
            with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                connection.execute(text("VACUUM ANALYZE"))
