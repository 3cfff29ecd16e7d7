"""The Python client."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Self

from holdover.config import Config, load_config
from holdover.errors import ConfigError, InvalidInput, suggest
from holdover.input_checks import check_given
from holdover.labels import Labels, checked
from holdover.ledger.requests.forking import Forking
from holdover.ledger.views import Selection
from holdover.messages import with_plain_messages
from holdover.moments import Moment
from holdover.producers.client.backend import Backend, Filters, Job
from holdover.producers.client.following import blocking
from holdover.producers.client.following.follower import Reading
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.client.operation_ids import identified, keyed
from holdover.producers.jobs.checks import check_signal
from holdover.records import Changed, Entry, Event, Operation, Question, Status, Submitted, Worker
from holdover.stream_parts import Cursor, StreamPart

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
        """Wait until the operation ends or asks. Raises TimeoutError after `timeout` seconds.

        It goes on while the operation waits for a time, a signal or its children.
        """
        return blocking.result_of(self.backend.follower.wait(operation_id, timeout, user))

    def stream(
        self,
        operation_id: str,
        *,
        after: str | None = None,
        through_questions: bool = False,
        user: str | None = None,
    ) -> Iterator[StreamPart]:
        """The operation's tokens, custom events, updates and events, until it ends or asks.

        `after` is the `cursor` of the last part read. A job that was submitted without
        `stream=True` gives only its events.
        """
        reading = Reading(operation_id, user, Cursor.parse(after), through_questions)
        return blocking.parts_of(self.backend.follower.pages(reading))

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
        labels: Labels | None = None,
        id_contains: str | None = None,
        parent: str | None = None,
    ) -> Sequence[Operation]:
        """Operations, newest first. For the next page, pass the last one's ID as `before`."""
        _check_names(before, None, search=id_contains, parent=parent)
        selection = selection_of(labels, status, agent, thread, user)
        filters = Filters(
            **selection,
            changed_since=changed_since,
            before=before,
            id_contains=id_contains,
            parent=parent,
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

    def signal(
        self,
        operation_id: str,
        name: str,
        data: Any = None,
        *,
        key: str | None = None,
        user: str | None = None,
        connection: Any = None,
    ) -> Operation:
        """Send any JSON value to the job's `wait_for(name)`. It is kept until that takes it.

        The same `key` again changes nothing. After Unavailable, send again with that error's
        `key`. With `connection`, it is sent only if that connection's transaction commits.
        """
        check_signal(operation_id, name, data, key, user)
        with keyed(key) as key:
            return self.backend.signal(operation_id, name, data, key, user, connection)

    def cancel(self, operation_id: str, *, user: str | None = None) -> Operation:
        _check_names(operation_id, user)
        return self.backend.cancel(operation_id, user)

    def retry(self, operation_id: str, *, user: str | None = None) -> Operation:
        """Queue a failed or expired operation again, from its last checkpoint."""
        _check_names(operation_id, user)
        return self.backend.retry(operation_id, user)

    def cancel_many(
        self,
        *,
        labels: Labels | None = None,
        status: Status | str | None = None,
        agent: str | None = None,
        thread: str | None = None,
        user: str | None = None,
        dry_run: bool = False,
        at_most: int | None = None,
    ) -> Changed:
        """Cancel the unfinished ones of those that `list` would give.

        `dry_run` only counts them. If there are more than `at_most`, none is changed.
        """
        selection = selection_of(labels, status, agent, thread, user)
        return self.backend.change_many("cancel", selection, dry_run, at_most)

    def retry_many(
        self,
        *,
        labels: Labels | None = None,
        status: Status | str | None = None,
        agent: str | None = None,
        thread: str | None = None,
        user: str | None = None,
        dry_run: bool = False,
        at_most: int | None = None,
    ) -> Changed:
        """As `cancel_many`, but it retries those that have failed or expired."""
        selection = selection_of(labels, status, agent, thread, user)
        return self.backend.change_many("retry", selection, dry_run, at_most)

    def export(
        self,
        *,
        labels: Labels | None = None,
        status: Status | str | None = None,
        agent: str | None = None,
        thread: str | None = None,
        user: str | None = None,
    ) -> Iterator[Operation]:
        """All that `list` would give, oldest first. They are read as they are needed."""
        yield from self.backend.export(selection_of(labels, status, agent, thread, user))

    def transcript(
        self,
        operation_id: str | None = None,
        *,
        thread: str | None = None,
        after: str | None = None,
        limit: int | None = None,
        whole: bool = False,
        user: str | None = None,
    ) -> Sequence[Entry]:
        """What an operation did, or all on a thread's newest branch. `after` is an entry's ID.

        Long values are cut, unless `whole` is set.
        """
        if (operation_id is None) == (thread is None):
            raise InvalidInput("Give either an operation's ID or a thread.")
        _check_names(operation_id, user, thread=thread)
        limit = limit if limit is None else _checked_limit(limit)
        return self.backend.transcript(operation_id, thread, after, limit, whole, user)

    def entry(self, entry_id: str, *, user: str | None = None) -> Entry:
        """One entry of a transcript, with nothing cut."""
        _check_names(None, user)
        return self.backend.entry(entry_id, user)

    def state(self, operation_id: str, step: int, *, user: str | None = None) -> dict[str, Any]:
        """The graph's state after one of the operation's steps, as plain JSON."""
        _check_names(operation_id, user)
        return self.backend.state(operation_id, _checked_step(step), user)

    def fork(
        self,
        operation_id: str,
        *,
        before: int = 0,
        new_id: str | None = None,
        input: dict[str, Any] | None = None,
        context: dict[str, Any] | None = None,
        fresh_reads: bool = False,
        stream: bool | None = None,
        user: str | None = None,
    ) -> Operation:
        """Run a job again from the step `before`, as a new operation with today's code.

        A call that the abandoned steps have made gets its result, and is not sent. Another call
        of a tool that had an effect there needs approval. `context` changes only its own keys.
        """
        with identified(new_id, "new_id=") as new_id:
            _check_names(operation_id, user)
            _check_names(new_id, None)
            step, given = _checked_step(before), with_plain_messages(input)
            wanted = Forking(operation_id, new_id, step, given, context, fresh_reads, stream)
            return self.backend.fork(wanted, user)

    def workers(self) -> Sequence[Worker]:
        """The living workers, and those that ended within the last day."""
        return self.backend.workers()


def selection_of(
    labels: Labels | None,
    status: str | None,
    agent: str | None,
    thread: str | None,
    user: str | None,
) -> Selection:
    _check_names(None, user, agent=agent, thread=thread)
    if status is not None and status not in tuple(Status):
        known = [each.value for each in Status]
        raise InvalidInput(f"There is no status {status!r}. {suggest(status, known)}")
    wanted = Status(status) if status else None
    return Selection(labels=checked(labels), status=wanted, agent=agent, thread=thread, user=user)


def _checked_step(step: int) -> int:
    if type(step) is not int or step < 0:
        raise InvalidInput(f"A step is a whole number from 0 up, not {step!r}.")
    return step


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


def _check_names(operation_id: str | None, user: str | None, **others: str | None) -> None:
    check_given({"operation ID": operation_id, "user": user, **others})


def _checked_limit(limit: int) -> int:
    if not 1 <= limit <= 10_000:
        raise InvalidInput(f"The limit must be from 1 to 10,000, not {limit}.")
    return limit
