"""The Python client."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Self

from holdover.config import Config, load_config
from holdover.errors import ConfigError, InvalidInput, suggest
from holdover.input_checks import check_given
from holdover.labels import Labels
from holdover.producers.client.backend import Backend, Filters, Job
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.client.operation_ids import identified
from holdover.producers.jobs.messages import with_plain_messages
from holdover.producers.jobs.timing import Moment
from holdover.records import Event, Operation, Question, Status, Submitted, Worker

ConfigSource = Config | str | os.PathLike[str] | None


class Client:
    """Submits, answers and looks: on the ledger or, given an address, over the HTTP API.

    `user` says for whom a request is made. Without it, the request is the operator's, or the
    API key's holder's. Threads may share a client.
    """

    def __init__(
        self, config: ConfigSource | Backend = None, *, api_key: str | None = None
    ) -> None:
        self.backend = config if isinstance(config, Backend) else _backend_for(config, api_key)

    @property
    def config(self) -> Config:
        if not isinstance(self.backend, LedgerBackend):
            raise AttributeError("A client over HTTP has no config. Its server has.")
        return self.backend.config

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.backend.close()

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
        connection: Any = None,
        labels: Labels | None = None,
        stream: bool = False,
    ) -> Operation:
        """Queue a job. The same ID with the same input returns the first operation.

        With `replace`, a new job cancels its thread's unfinished operations. With `connection`,
        which is SQLAlchemy's, Django's or psycopg's, the job exists only if that connection's
        transaction commits. `at` and `deadline` each take a time with its zone, or a span.
        After Unavailable, submit again with that error's `operation_id`.
        """
        with identified(operation_id) as operation_id:
            job = Job(
                agent=agent,
                prompt=prompt,
                input=with_plain_messages(input),
                operation_id=operation_id,
                user=user,
                thread=thread,
                context=context,
                replace=replace,
                labels=labels,
                stream=stream,
            )
            return self.backend.submit(job, at, deadline, connection)

    def submit_many(
        self,
        jobs: Iterable[Mapping[str, Any]],
        *,
        at: Moment | None = None,
        deadline: Moment | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Submitted:
        """Queue all the jobs or none. A refusal's `index` says which job it is about.

        A job has `operation_id`, `agent`, `prompt` or `input`, and perhaps `user`, `thread`,
        `context`, `labels` and `stream`. `progress` is told how many are written, from within
        the transaction.
        """
        return self.backend.submit_many(map(_with_plain_input, jobs), at, deadline, progress)

    def status(self, operation_id: str, *, user: str | None = None) -> Operation:
        _check_names(operation_id, user)
        return self.backend.status(operation_id, user)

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
        _check_names(operation_id, user)
        return self.backend.history(operation_id, after, user)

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
        _check_names(before, user, agent=agent, thread=thread)
        if status is not None and status not in tuple(Status):
            known = [each.value for each in Status]
            raise InvalidInput(f"There is no status {status!r}. {suggest(status, known)}")
        filters = Filters(
            status=Status(status) if status else None,
            agent=agent,
            thread=thread,
            user=user,
            changed_since=changed_since,
            before=before,
        )
        return self.backend.list(filters, _checked_limit(limit))

    def questions(
        self, *, user: str | None = None, after: str | None = None, limit: int = 50
    ) -> Sequence[Question]:
        """The open questions that `user` may answer, oldest first. `after` is a question's ID."""
        _check_names(None, user, question=after)
        return self.backend.questions(user, after, _checked_limit(limit))

    def question(self, question_id: str, *, user: str | None = None) -> Question:
        """One question that `user` may answer, open or not."""
        _check_names(None, user, question=question_id)
        return self.backend.question(question_id, user)

    def answer(
        self,
        question_id: str,
        action: str,
        content: Mapping[str, Any] | None = None,
        *,
        user: str | None = None,
    ) -> None:
        """`content` holds a form's fields, edited arguments, a `reason` or a `result`."""
        _check_names(None, user, question=question_id)
        self.backend.answer(question_id, action, content or {}, user)

    def cancel(self, operation_id: str, *, user: str | None = None) -> Operation:
        _check_names(operation_id, user)
        return self.backend.cancel(operation_id, user)

    def retry(self, operation_id: str, *, user: str | None = None) -> Operation:
        """Queue a failed or expired operation again, from its last checkpoint."""
        _check_names(operation_id, user)
        return self.backend.retry(operation_id, user)

    def workers(self) -> Sequence[Worker]:
        """The living workers, and those that ended within the last day."""
        return self.backend.workers()


def _with_plain_input(job: Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(job, Mapping) and "input" in job:
        return {**job, "input": with_plain_messages(job["input"])}
    return job


def _backend_for(source: ConfigSource, api_key: str | None) -> Backend:
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        from holdover.producers.client.http_backend import HttpBackend  # httpx2 is slow to load.

        return HttpBackend(source, api_key)
    if api_key is not None:
        raise ConfigError('An api_key goes with an address: Client("https://...", api_key=...)')
    return LedgerBackend(source if isinstance(source, Config) else load_config(source))


def polling_pauses(operation_id: str, timeout: float | None) -> Iterator[float]:
    """Short at first, as many jobs are. Raises TimeoutError when the time is up."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    pause = 0.02
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 1.5, 0.5)
    raise TimeoutError(f"Operation {operation_id!r} neither ended nor asked in {timeout:g} s.")


def _check_names(operation_id: str | None, user: str | None, **others: str | None) -> None:
    check_given({"operation ID": operation_id, "user": user, **others})


def _checked_limit(limit: int) -> int:
    if not 1 <= limit <= 10_000:
        raise InvalidInput(f"The limit must be from 1 to 10,000, not {limit}.")
    return limit
