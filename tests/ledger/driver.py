"""Drives the ledger as producers and workers do, on a clock that tests can move."""

import contextlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
from sqlalchemy import select, text

from holdover.config import parse_config
from holdover.errors import HoldoverError
from holdover.ledger import views
from holdover.ledger.calls.records import CallRecord, Outcome, Place, Response, Safety, text_result
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database, begin
from holdover.ledger.execution import attempts, calls, sweeps
from holdover.ledger.fleet import restores, workers
from holdover.ledger.fleet.workers import Identity
from holdover.ledger.questions import answers
from holdover.ledger.questions.asks import Ask, reconcile_key
from holdover.ledger.requests import submissions
from holdover.ledger.requests.submissions import Submission
from holdover.ledger.sql import tables
from holdover.records import Result
from tests.support.processes import until

LEASE_SECONDS = 600
TTL_SECONDS = 3600
DONE = Result("done", {})
_ACTIONS = {"approval": ["accept", "decline"], "reconcile": ["done", "retry", "fail"]}


def database_at(url, folder, publish=lambda messages: None, **settings):
    return Database(parse_config({"database": url, **settings}, folder / "holdover.toml"), publish)


class MigratedDatabases:
    """Migrates once for each kind, because that is slower than most tests."""

    def __init__(self, request, tmp_path_factory):
        self._request = request
        self._folder = tmp_path_factory.mktemp("migrated")
        self._postgres_url = None
        self._migrate("sqlite:///ledger.db")

    def empty(self, kind, folder):
        if kind == "sqlite":
            return f"sqlite:///{shutil.copy(self._folder / 'ledger.db', folder)}"
        if self._postgres_url is None:
            self._postgres_url = self._request.getfixturevalue("postgres").new_database()
            self._migrate(self._postgres_url)
        with psycopg.connect(self._postgres_url) as connection:
            for table in reversed(tables.metadata.sorted_tables):
                connection.execute(f"DELETE FROM {table.name}")
        return self._postgres_url

    def _migrate(self, url):
        with contextlib.closing(database_at(url, self._folder)) as database:
            schema.migrate(database)


def job(operation_id="op", *, agent="clerk", input=None, user="ann", thread=None, timing=None):
    input = {"n": 1} if input is None else input
    return Submission(operation_id, agent, input, user, thread, timing=timing)


def ask(key="k", request_type="form", **fields):
    actions = _ACTIONS.get(request_type, ["accept", "decline", "cancel"])
    return Ask(key, request_type, fields.pop("message", f"About {key}?"), actions, **fields)


def call(call_id="c1", arguments=None):
    place = Place("task", "model-call", "cp")
    return CallRecord(call_id, place, "shop__charge", arguments or {"eur": 40}, Safety())


def reconcile_ask(record, **fields):
    key = reconcile_key(record.call_id, len(record.rounds))
    return ask(key, "reconcile", call_id=record.call_id, **fields)


def result(words):
    return Response(Outcome.RESULT, text_result(words))


def at_once(*functions):
    """Each function's value, or the refusal that it raised."""
    barrier = threading.Barrier(len(functions))

    def run(function):
        barrier.wait()
        try:
            return function()
        except HoldoverError as refusal:
            return refusal

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))


class Driver:
    def __init__(self, url, folder, **settings):
        self.url, self.folder = url, folder
        self.published = []
        self.database = database_at(url, folder, self.published.extend, **settings)
        self._ahead = timedelta()
        self._worker = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.database.close()

    # Transactions

    def pass_time(self, seconds):
        self._ahead += timedelta(seconds=seconds)

    def write(self, work, *args, **kwargs):
        return self.database.write(self._later, work, args, kwargs)

    def read(self, work, *args, **kwargs):
        return self.database.read(self._later, work, args, kwargs)

    def _later(self, tx, work, args, kwargs):
        tx.now += self._ahead
        return work(tx, *args, **kwargs)

    @contextlib.contextmanager
    def open_transaction(self):
        """A transaction that commits when the block ends, as a slow process's would."""
        with self.database.engine.connect() as connection:
            tx = begin(connection)
            connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            yield tx
            tx.finish()
            connection.commit()

    def until_blocked(self):
        waiting = text("SELECT 1 FROM pg_locks WHERE NOT granted")
        until(lambda: self.read(lambda tx: tx.execute(waiting).first()), "a wait for a lock")

    # Acting

    def submit(self, operation_id="op", **fields):
        return self.write(submissions.submit, [job(operation_id, **fields)])

    def new_worker(self, name="w", agents=("clerk",)):
        worker = Identity(name, frozenset(agents), 10, restore_id=self.read(restores.latest_id))
        self.beat(worker)
        return worker

    def beat(self, worker, holds_lock=False):
        return self.write(workers.beat, worker, LEASE_SECONDS, holds_lock)

    @property
    def worker(self):
        self._worker = self._worker or self.new_worker()
        return self._worker

    def claim(self, operation_id="op", worker=None):
        return self.write(attempts.claim, operation_id, worker or self.worker)

    def start(self, operation_id="op", **fields):
        self.submit(operation_id, **fields)
        return self.claim(operation_id).lease

    def lose(self, worker=None):
        """Let the worker's leases end, and sweep."""
        self.pass_time(LEASE_SECONDS + 1)
        return self.write(sweeps.recover_worker, (worker or self.worker).worker_id)

    def send(self, lease, record=None):
        record, may_send = self.write(calls.begin_round, lease, record or call(), {}, 120)
        assert may_send
        return record

    def park(self, lease, *asks):
        self.write(attempts.park, lease, asks or [ask()], "cp", TTL_SECONDS)
        return self.operation(lease.operation_id).questions

    def answer(self, question, action="accept", content=None, user=None):
        question = self.read(answers.question_for, question.question_id, user)
        if refusal := self.write(answers.answer, question, action, content or {}, user):
            raise refusal

    def let_questions_expire(self):
        self.pass_time(TTL_SECONDS + 1)
        self.write(sweeps.expire, self.read(sweeps.out_of_time))

    # Looking

    def operation(self, operation_id="op"):
        return self.read(views.operation, operation_id)

    def status(self, operation_id="op"):
        return self.operation(operation_id).status

    def history(self, operation_id="op"):
        return self.read(views.history, operation_id)

    def kinds(self, operation_id="op"):
        return [event.kind for event in self.history(operation_id)]

    def rows(self, table):
        return self.read(lambda tx: tx.execute(select(table).order_by(*table.primary_key)).all())

    def everything(self):
        return {table.name: self.rows(table) for table in tables.metadata.sorted_tables}

    def take_messages(self):
        taken = [(message.operation_id, message.queue) for message in self.published]
        self.published.clear()
        return taken
