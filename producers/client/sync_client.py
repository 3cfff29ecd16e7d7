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
    """Submits jobs, answers their questions and reads their state.

    A client talks to the ledger directly, or to `holdover serve` over HTTP. Several threads may
    share one client. Use it in a `with` block, or call `close`.

    Most methods take `user`, which names the user whom the request is for, and limits the request
    to that user's jobs. Without `user`, a client on the ledger acts as the operator, and a client
    over HTTP acts as the holder of its key.

    Args:
        config: The path of a config file, or the `http(s)://` address of `holdover serve`.
            By default the client finds the config as the commands do.
        api_key: The key for that address. The default is `$HOLDOVER_API_KEY`.
    """

    def __init__(
        self, config: ConfigSource | Backend = None, *, api_key: str | None = None
    ) -> None:
        self.backend = config if isinstance(config, Backend) else _backend_for(config, api_key)

    @property
    def config(self) -> Config:
        if not isinstance(self.backend, LedgerBackend):
            raise AttributeError("A client over HTTP has no config. Only its server does.")
        return self.backend.config

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the client's connections."""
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
        """Queue a job, and return it without waiting for it to run.

        Args:
            agent: The name of an agent in the config.
            prompt: A user's message for the agent. Give either `prompt` or `input`.
            input: The graph's input, as JSON values or LangChain messages.
            operation_id: The job's ID, which is made up if you give none. Submitting the same ID
                with the same input again returns the first job, and starts no second one.
            user: The user whom the job belongs to.
            thread: The conversation to continue. A thread's jobs run one at a time, in order.
            context: The graph's runtime context for this job. It is stored in the ledger.
            replace: Cancel the thread's unfinished jobs first.
            at: When the job may start: a `datetime` with a time zone, a `timedelta`, or text
                such as `"2h30m"`.
            deadline: When the job expires if it is unfinished, in the same forms as `at`.
            connection: Your own SQLAlchemy, Django or psycopg connection to the ledger's database.
                The job then exists only if that connection's transaction commits.
            labels: Names and values by which to select the job later.
            stream: Record the job's tokens, custom events and updates for `stream`.

        Raises:
            Conflict: The operation ID was used before with other input.
            Unavailable: The job may have been queued. Submit it again with the error's
                `operation_id`.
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
        """Queue all the jobs, or none of them. An error's `index` says which job was refused.

        Args:
            jobs: Each has `operation_id`, `agent`, and `prompt` or `input`. It may also have
                `user`, `thread`, `context`, `labels` and `stream`, as in `submit`.
            at: When the jobs may start, as in `submit`.
            deadline: When unfinished jobs expire, as in `submit`.
            progress: Called with the number of jobs written so far, before they are committed.
        """
        return self.backend.submit_many(map(_with_plain_input, jobs), at, deadline, progress)

    def status(self, operation_id: str, *, user: str | None = None) -> Operation:
        """Return the job as it is now, with its result, error or open questions."""
        _check_names(operation_id, user)
        return self.backend.status(operation_id, user)

    def wait(
        self, operation_id: str, *, timeout: float | None = None, user: str | None = None
    ) -> Operation:
        """Wait until the job has finished or needs an answer, and return it.

        The call keeps waiting while the job waits for a time, a signal or its children.

        Raises:
            TimeoutError: `timeout` seconds have passed. The job is not affected.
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
        """Yield the job's tokens, custom events, updates and history events as they happen.

        The stream ends when the job has finished or needs an answer. A job that was submitted
        without `stream=True` yields only its history events.

        Args:
            after: The `cursor` of the last part that you have read.
            through_questions: Keep the stream open while the job waits for an answer.
        """
        reading = Reading(operation_id, user, Cursor.parse(after), through_questions)
        return blocking.parts_of(self.backend.follower.pages(reading))

    def history(
        self, operation_id: str, *, after: int = 0, user: str | None = None
    ) -> Sequence[Event]:
        """Return the job's events in order, starting after the event numbered `after`."""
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
        """Return the jobs that match all the given filters, newest first.

        Args:
            changed_since: Only jobs that have changed since this time.
            before: For the next page, the ID of the last job on this one.
            limit: The size of a page, from 1 to 10,000.
            labels: Only jobs that have all these labels.
            id_contains: Only jobs whose ID contains this text.
            parent: Only the children of the job with this ID.
        """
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
        """Return the open questions that `user` may answer, oldest first.

        Args:
            after: For the next page, the ID of the last question on this one.
            limit: The size of a page, from 1 to 10,000.
        """
        _check_names(None, user, question=after)
        return self.backend.questions(user, after, _checked_limit(limit))

    def question(self, question_id: str, *, user: str | None = None) -> Question:
        """Return one question that `user` may answer, whether or not it is still open."""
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
        """Answer a question. The job continues once all its open questions are answered.

        Giving the same answer again succeeds and changes nothing.

        Args:
            action: One of the question's `actions`, such as `"accept"`.
            content: The answer's fields: those of a form, an approval's edited arguments, the
                `reason` for a `decline`, or the `result` for a `done`.

        Raises:
            InvalidInput: The answer does not fit the question, which stays open.
            Conflict: The question has another answer already, or is no longer open.
        """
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
        """Send a signal, which is kept until the job takes it with `wait_for(name)`.

        Args:
            data: Any JSON value. `wait_for` returns it.
            key: Names this signal. Sending the same key again changes nothing.
            connection: As in `submit`. The signal is sent only if your transaction commits.

        Raises:
            Conflict: The job has finished.
            Unavailable: The signal may have been sent. Send it again with the error's `key`.
        """
        check_signal(operation_id, name, data, key, user)
        with keyed(key) as key:
            return self.backend.signal(operation_id, name, data, key, user, connection)

    def cancel(self, operation_id: str, *, user: str | None = None) -> Operation:
        """Cancel an unfinished job and its children. A call in flight may still take effect."""
        _check_names(operation_id, user)
        return self.backend.cancel(operation_id, user)

    def retry(self, operation_id: str, *, user: str | None = None) -> Operation:
        """Queue a failed or expired job again. It continues from its last checkpoint."""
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
        """Cancel the unfinished jobs that match all the given filters.

        Args:
            dry_run: Only count the jobs.
            at_most: Change nothing if more jobs than this match.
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
        """Retry the failed and expired jobs that match. The options are as in `cancel_many`."""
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
        """Yield every job that matches all the given filters, oldest first."""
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
        """Return what a job did, in order: its input, replies, tool calls, questions and result.

        Args:
            thread: In place of `operation_id`, a thread whose whole conversation to return.
            after: For the next page, the `entry_id` of the last entry on this one.
            limit: The size of a page. By default all entries are returned.
            whole: Do not cut long values.
        """
        if (operation_id is None) == (thread is None):
            raise InvalidInput("Give either an operation's ID or a thread.")
        _check_names(operation_id, user, thread=thread)
        limit = limit if limit is None else _checked_limit(limit)
        return self.backend.transcript(operation_id, thread, after, limit, whole, user)

    def entry(self, entry_id: str, *, user: str | None = None) -> Entry:
        """Return one entry of a transcript, with no value cut."""
        _check_names(None, user)
        return self.backend.entry(entry_id, user)

    def state(self, operation_id: str, step: int, *, user: str | None = None) -> dict[str, Any]:
        """Return the graph's state after one of the job's steps, as JSON values."""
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
        """Run a job again from one of its steps, as a new job and with the current code.

        If the fork makes a call that the old job made too, it gets the recorded result and sends
        nothing. A different call of a tool that had an effect in the old job needs approval. The
        old job is cancelled if it is unfinished.

        Args:
            before: The step to run again, as numbered in the transcript. 0 is the job's start.
            new_id: The new job's ID, which is made up if you give none.
            input: A new input for the graph.
            context: The keys of the old job's context to change.
            fresh_reads: Send read-only calls again, rather than reuse their results.
            stream: As in `submit`. By default the fork streams if the old job did.
        """
        with identified(new_id, "new_id=") as new_id:
            _check_names(operation_id, user)
            _check_names(new_id, None)
            step, given = _checked_step(before), with_plain_messages(input)
            wanted = Forking(operation_id, new_id, step, given, context, fresh_reads, stream)
            return self.backend.fork(wanted, user)

    def workers(self) -> Sequence[Worker]:
        """Return the live workers, and those that ended within the last day."""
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
