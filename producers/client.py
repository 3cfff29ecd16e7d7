"""The Python client."""

import copy
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from holdover.config import Config, load_config
from holdover.errors import ConfigError, InvalidInput, suggest
from holdover.input_checks import check_given
from holdover.ledger import views
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.fleet import workers
from holdover.ledger.questions import answers
from holdover.ledger.requests import caller_transactions, controls, submissions
from holdover.ledger.sql.transaction import Message
from holdover.producers.batches import submit_all
from holdover.producers.jobs import checked_job, traced
from holdover.producers.moments import Moment, checked_timing
from holdover.records import Event, Operation, Question, Status, Submitted, Worker

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.orm import Session

    from holdover.broker.publisher import Publisher

ConfigSource = Config | str | os.PathLike[str] | None

# The largest number that the events' column holds.
_LAST_EVENT = 2**31 - 1


class Client:
    """Submits, answers and looks: on the ledger or, given an address, over the HTTP API.

    `user` says for whom a request is made. Without it, the request is the operator's, or the
    API key's holder's. Threads may share a client.
    """

    _by: str | None = None

    def __new__(cls, config: ConfigSource = None, *, api_key: str | None = None) -> "Client":
        if isinstance(config, str) and config.lower().startswith(("http://", "https://")):
            from holdover.producers.remote_client import RemoteClient

            return super().__new__(RemoteClient)
        return super().__new__(cls)

    def __init__(self, config: ConfigSource = None, *, api_key: str | None = None) -> None:
        if api_key is not None:
            raise ConfigError('An api_key goes with an address: Client("https://...", api_key=...)')
        self.config = config if isinstance(config, Config) else load_config(config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for name in ("_database", "_publisher"):
            if opened := self.__dict__.pop(name, None):
                opened.close()

    def _in_the_name_of(self, name: str) -> Self:
        """On the same connections, a client whose answers, cancels and retries history ascribes."""
        self._writable  # noqa: B018 - opened now, so that the copy shares them
        other = copy.copy(self)
        other._by = name
        return other

    def submit(
        self,
        agent: str,
        prompt: str | None = None,
        *,
        input: dict[str, Any] | None = None,
        operation_id: str | None = None,
        user: str | None = None,
        thread: str | None = None,
        context: dict[str, Any] | None = None,
        replace: bool = False,
        at: Moment | None = None,
        deadline: Moment | None = None,
        connection: "Connection | Session | None" = None,
    ) -> Operation:
        """Queue a job. The same ID with the same input returns the first operation.

        With `replace`, a new job cancels its thread's unfinished operations. With `connection`,
        the job exists only if that connection's transaction commits. `at` and `deadline` each take
        a time with its zone, or a span.
        """
        job = checked_job(
            self.config,
            agent,
            prompt,
            input=input,
            operation_id=operation_id,
            user=user,
            thread=thread,
            context=context,
            replace=replace,
            timing=checked_timing(at, deadline),
        )
        with traced(job) as job:
            if connection is not None:
                return caller_transactions.submit(connection, self._ledger_identity(), job, replace)
            if replace:
                self._writable.write(submissions.replace, job)
            else:
                self._writable.write(submissions.submit, [job])
        return self.status(job.operation_id)

    def submit_many(
        self,
        jobs: Iterable[Mapping[str, Any]],
        *,
        at: Moment | None = None,
        deadline: Moment | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Submitted:
        """Queue all the jobs or none. A refusal's `index` says which job it is about.

        A job has `operation_id`, `agent`, `prompt` or `input`, and perhaps `user`, `thread` and
        `context`. `progress` is told how many are written, from within the transaction.
        """
        return submit_all(self.config, self._writable, jobs, progress, checked_timing(at, deadline))

    def status(self, operation_id: str, *, user: str | None = None) -> Operation:
        check_names(operation_id, user)
        return self._database.read(views.operation, operation_id, user)

    def wait(
        self, operation_id: str, *, timeout: float | None = None, user: str | None = None
    ) -> Operation:
        """Wait until the operation ends or asks. Raises TimeoutError after `timeout` seconds."""
        pauses = polling_pauses(operation_id, timeout)
        while not (operation := self.status(operation_id, user=user)).status.settled:
            time.sleep(next(pauses))
        return operation

    def history(
        self, operation_id: str, *, after: int = 0, user: str | None = None
    ) -> Sequence[Event]:
        """The operation's events whose number is above `after`."""
        check_names(operation_id, user)
        return self._database.read(
            views.history, operation_id, user, max(0, min(after, _LAST_EVENT))
        )

    def list(
        self,
        *,
        status: Status | str | None = None,
        agent: str | None = None,
        thread: str | None = None,
        user: str | None = None,
        changed_since: datetime | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> Sequence[Operation]:
        """Operations, newest first. For the next page, pass the last one's ID as `before`."""
        check_names(before, user, agent=agent, thread=thread)
        if status is not None and status not in tuple(Status):
            known = [each.value for each in Status]
            raise InvalidInput(f"There is no status {status!r}. {suggest(status, known)}")
        return self._database.read(
            views.newest_operations,
            limit=checked_limit(limit),
            user=user,
            status=Status(status) if status else None,
            agent=agent,
            thread=thread,
            before=before,
            changed_since=changed_since,
        )

    def questions(
        self, *, user: str | None = None, after: str | None = None, limit: int = 50
    ) -> Sequence[Question]:
        """The open questions that `user` may answer, oldest first. `after` is a question's ID."""
        check_names(None, user, question=after)
        return self._database.read(
            views.open_questions, limit=checked_limit(limit), user=user, after=after
        )

    def question(self, question_id: str, *, user: str | None = None) -> Question:
        """One question that `user` may answer, open or not."""
        check_names(None, user, question=question_id)
        return self._database.read(answers.question_for, question_id, user)

    def answer(
        self,
        question_id: str,
        action: str,
        content: Mapping[str, Any] | None = None,
        *,
        user: str | None = None,
    ) -> None:
        """`content` holds a form's fields, edited arguments, a `reason` or a `result`."""
        from holdover.producers.answer_rules import checked_content  # jsonschema is slow to load.

        question = self.question(question_id, user=user)
        answers.refuse_consent(question)
        content = checked_content(question, action, content or {})
        if refusal := self._writable.write(
            answers.answer, question, action, content, user, self._by
        ):
            raise refusal

    def cancel(self, operation_id: str, *, user: str | None = None) -> Operation:
        check_names(operation_id, user)
        self._writable.write(controls.cancel, operation_id, user, self._by)
        return self.status(operation_id)

    def retry(self, operation_id: str, *, user: str | None = None) -> Operation:
        """Queue a failed or expired operation again, from its last checkpoint."""
        check_names(operation_id, user)
        self._writable.write(controls.retry, operation_id, user, self._by)
        return self.status(operation_id)

    def workers(self) -> Sequence[Worker]:
        """The living workers, and those that ended within the last day."""
        return self._database.read(workers.everyone)

    def _ledger_identity(self) -> caller_transactions.LedgerIdentity:
        return self._database.read(caller_transactions.ledger_identity)

    @cached_property
    def _database(self) -> Database:
        database = Database(self.config, self._publish)
        try:
            schema.require_current(database)
        except BaseException:
            database.close()
            raise
        return database

    @property
    def _writable(self) -> Database:
        """A fault in the broker's settings must show before the commit, not after it."""
        self._publisher  # noqa: B018
        return self._database

    @cached_property
    def _publisher(self) -> "Publisher":
        from holdover.broker.publisher import Publisher  # Looking needs no Celery.

        return Publisher(self.config)

    def _publish(self, messages: Sequence[Message]) -> None:
        self._publisher.publish(messages)


def polling_pauses(operation_id: str, timeout: float | None) -> Iterator[float]:
    """Short at first, as many jobs are. Raises TimeoutError when the time is up."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    pause = 0.02
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 1.5, 0.5)
    raise TimeoutError(f"Operation {operation_id!r} neither ended nor asked in {timeout:g} s.")


def check_names(operation_id: str | None, user: str | None, **others: str | None) -> None:
    check_given({"operation ID": operation_id, "user": user, **others})


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= 10_000:
        raise InvalidInput(f"The limit must be from 1 to 10,000, not {limit}.")
    return limit
