"""Carries out a client's requests on the ledger itself."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from holdover.config import Config
from holdover.ledger import views
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.fleet import workers
from holdover.ledger.questions import answers
from holdover.ledger.requests import caller_transactions, controls, forking, selections, submissions
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.requests.forking import Forking
from holdover.ledger.requests.selections import Action
from holdover.ledger.requests.submissions import Submission
from holdover.ledger.sql.transaction import Message, Transaction
from holdover.ledger.streams.listener import let_go_of
from holdover.ledger.views import Selection
from holdover.moments import Moment
from holdover.producers.client.backend import Backend, Filters, Job
from holdover.producers.client.following.on_ledger import LedgerFollower
from holdover.producers.client.selections import Selected, change
from holdover.producers.jobs.batches import submit_all
from holdover.producers.jobs.checks import check_fork, checked_job, checked_timing, traced
from holdover.producers.transcripts.reading import Transcript, owner_of
from holdover.records import Changed, Entry, Event, Operation, Question, Submitted, Worker
from holdover.telemetry import tracing

if TYPE_CHECKING:
    from holdover.broker.publisher import Publisher

# The largest number that the events' column holds.
_LAST_EVENT = 2**31 - 1


class LedgerBackend(Backend):
    """Reads and writes the ledger directly. It connects on first use."""

    def __init__(self, config: Config, by: str | None = None) -> None:
        """`by` names whoever makes the requests. The history shows it beside the user."""
        self.config = config
        self._by = by
        self._limit: BacklogLimit | None = None

    @property
    def follower(self) -> LedgerFollower:
        return LedgerFollower(self.config, lambda: self.database)

    def close(self) -> None:
        if "database" in self.__dict__:
            let_go_of(self.database.url)
        for name in ("database", "_publisher"):
            if opened := self.__dict__.pop(name, None):
                opened.close()

    def in_the_name_of(self, name: str, limit: BacklogLimit | None = None) -> Self:
        """Returns a copy on the same connections, whose requests are recorded under `name`."""
        self.open_for_writing()  # Connecting first lets the copy share the connections.
        other = copy.copy(self)
        other._by, other._limit = name, limit
        return other

    def submit(
        self,
        job: Job,
        at: Moment | None,
        deadline: Moment | None,
        connection: Any,
    ) -> Operation:
        checked = checked_job(self.config, **job, timing=checked_timing(at, deadline), by=self._by)
        with traced(checked) as checked:
            if connection is not None:
                request = caller_transactions.submitting(checked, job["replace"])
                return caller_transactions.run(connection, self.identity(), request)
            operation = self.open_for_writing().write(self._queue, checked, job["replace"])
        # The status is read again if it may be stale: a limit admits a job only after the commit,
        # and a job that has started is changed by its worker.
        is_exact = operation.attempts == 0 and not operation.held_by
        return operation if is_exact else self.status(checked.operation_id, checked.user)

    def _queue(self, tx: Transaction, job: Submission, replaces: bool) -> Operation:
        if replaces:
            submissions.replace(tx, job, self._limit)
        else:
            submissions.submit(tx, [job], limit=self._limit)
        return views.operation(tx, job.operation_id, job.user)

    def submit_many(
        self,
        jobs: Iterable[Mapping[str, Any]],
        at: Moment | None,
        deadline: Moment | None,
        progress: Callable[[int], None] | None,
    ) -> Submitted:
        database = self.open_for_writing()
        timing = checked_timing(at, deadline)
        return submit_all(self.config, database, jobs, progress, timing, self._limit, self._by)

    def status(self, operation_id: str, user: str | None) -> Operation:
        return self.database.read(views.operation, operation_id, user)

    def history(self, operation_id: str, after: int, user: str | None) -> Sequence[Event]:
        after = max(0, min(after, _LAST_EVENT))
        return self.database.read(views.history, operation_id, user, after)

    def list(self, filters: Filters, limit: int) -> Sequence[Operation]:
        return self.database.read(views.newest_operations, limit=limit, **filters)

    def questions(self, user: str | None, after: str | None, limit: int) -> Sequence[Question]:
        return self.database.read(views.open_questions, limit=limit, user=user, after=after)

    def question(self, question_id: str, user: str | None) -> Question:
        return self.database.read(answers.question_shown_to, question_id, user)

    def answer(
        self, question_id: str, action: str, content: Mapping[str, Any], user: str | None
    ) -> None:
        from holdover.producers.answers.rules import checked_answer  # jsonschema is slow to load.

        question, hiding = self.database.read(answers.question_to_answer, question_id, user)
        answers.refuse_consent(question)
        content = checked_answer(question, action, content, hiding)
        database = self.open_for_writing()
        if refusal := database.write(answers.answer, question, action, content, user, self._by):
            raise refusal

    def signal(
        self,
        operation_id: str,
        name: str,
        data: Any,
        key: str | None,
        user: str | None,
        connection: Any,
    ) -> Operation:
        request = self.signalling(operation_id, name, data, key, user)
        if connection is not None:
            return caller_transactions.run(connection, self.identity(), request)
        self.open_for_writing().write(request.write)
        return self.status(operation_id, user)

    def signalling(
        self, operation_id: str, name: str, data: Any, key: str | None, user: str | None
    ) -> caller_transactions.Request:
        return caller_transactions.signalling(operation_id, name, data, key, user, self._by)

    def cancel(self, operation_id: str, user: str | None) -> Operation:
        self.open_for_writing().write(controls.cancel, operation_id, user, self._by)
        return self.status(operation_id, user)

    def retry(self, operation_id: str, user: str | None) -> Operation:
        self.open_for_writing().write(controls.retry, operation_id, user, self._by, self._limit)
        return self.status(operation_id, user)

    def change_many(
        self, action: Action, selection: Selection, dry_run: bool, at_most: int | None
    ) -> Changed:
        def apply(numbers: Sequence[int]) -> dict[str, str]:
            who = selection["user"], self._by, self._limit
            return self.open_for_writing().write(selections.apply, action, numbers, *who)

        return change(self.database, action, selection, None if dry_run else apply, at_most)

    def export(self, selection: Selection) -> Selected:
        return Selected(self.database, selection)

    def fork(self, wanted: Forking, user: str | None) -> Operation:
        check_fork(self.config, wanted, self.status(wanted.old_id, user))
        wanted = dataclasses.replace(wanted, traceparent=tracing.traceparent())
        self.open_for_writing().write(forking.fork, wanted, user, self._by, self._limit)
        return self.status(wanted.new_id, user)

    def transcript(
        self,
        operation_id: str | None,
        thread: str | None,
        after: str | None,
        limit: int | None,
        whole: bool,
        user: str | None,
    ) -> Sequence[Entry]:
        return Transcript(self.config, self.database, operation_id, thread, user).page(
            after, limit, whole=whole
        )

    def entry(self, entry_id: str, user: str | None) -> Entry:
        return Transcript(self.config, self.database, owner_of(entry_id), None, user).entry(
            entry_id
        )

    def state(self, operation_id: str, step: int, user: str | None) -> dict[str, Any]:
        return Transcript(self.config, self.database, operation_id, None, user).state(step)

    def workers(self) -> Sequence[Worker]:
        return self.database.read(workers.everyone)

    def identity(self) -> caller_transactions.LedgerIdentity:
        return self.database.read(caller_transactions.ledger_identity)

    @cached_property
    def database(self) -> Database:
        database = Database(self.config, self._publish)
        try:
            schema.require_current(database)
        except BaseException:
            database.close()
            raise
        return database

    def open_for_writing(self) -> Database:
        """Returns the database. Bad broker settings raise here, and so before any commit."""
        self._publisher  # noqa: B018
        return self.database

    @cached_property
    def _publisher(self) -> "Publisher":
        # This imports Celery, which reading does not need.
        from holdover.broker.publisher import Publisher

        return Publisher(self.config)

    def _publish(self, messages: Sequence[Message]) -> None:
        self._publisher.publish(messages)
