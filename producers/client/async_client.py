"""The Python client, for async code."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import wraps
from itertools import islice
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from holdover.labels import Labels
from holdover.ledger.requests import caller_transactions
from holdover.messages import with_plain_messages
from holdover.moments import Moment
from holdover.producers.client.following.follower import Reading
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.client.operation_ids import identified
from holdover.producers.client.sync_client import Client, ConfigSource
from holdover.producers.jobs.checks import check_signal, checked_job, checked_timing, traced
from holdover.records import Operation, Status
from holdover.stream_parts import Cursor, StreamPart

P = ParamSpec("P")
T = TypeVar("T")


def _in_thread(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self._client, method.__name__)
        return await asyncio.to_thread(bound, *args, **kwargs)

    return call


class AsyncClient:
    """`Client` for async code. It takes the same arguments, and never blocks the event loop.

    It has all of `Client`'s methods as coroutines, except that `stream` and `export` are async
    iterators. A `connection` must be async: SQLAlchemy's `AsyncConnection` or `AsyncSession`, or
    psycopg's `AsyncConnection`. Use the client in an `async with` block, or await `close`.
    """

    def __init__(self, config: ConfigSource = None, *, api_key: str | None = None) -> None:
        self._client = Client(config, api_key=api_key)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _in_thread(Client.close)
    submit_many = _in_thread(Client.submit_many)
    status = _in_thread(Client.status)
    history = _in_thread(Client.history)
    list = _in_thread(Client.list)
    questions = _in_thread(Client.questions)
    question = _in_thread(Client.question)
    answer = _in_thread(Client.answer)
    cancel = _in_thread(Client.cancel)
    retry = _in_thread(Client.retry)
    cancel_many = _in_thread(Client.cancel_many)
    retry_many = _in_thread(Client.retry_many)
    transcript = _in_thread(Client.transcript)
    entry = _in_thread(Client.entry)
    state = _in_thread(Client.state)
    fork = _in_thread(Client.fork)
    workers = _in_thread(Client.workers)

    async def export(
        self,
        *,
        labels: Labels | None = None,
        status: Status | str | None = None,
        agent: str | None = None,
        thread: str | None = None,
        user: str | None = None,
    ) -> AsyncIterator[Operation]:
        """As `Client.export`."""
        found = self._client.export(
            labels=labels, status=status, agent=agent, thread=thread, user=user
        )
        while page := await asyncio.to_thread(tuple, islice(found, 200)):
            for operation in page:
                yield operation

    async def submit(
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
        """As `Client.submit`, but `connection` is an async one, SQLAlchemy's or psycopg's."""
        client, backend = self._client, self._client.backend
        fields: dict[str, Any] = {
            "input": input,
            "operation_id": operation_id,
            "user": user,
            "thread": thread,
            "context": context,
            "replace": replace,
            "labels": labels,
            "stream": stream,
        }
        # Over HTTP, the sync client refuses a connection with the right message.
        if connection is None or not isinstance(backend, LedgerBackend):
            fields |= {"at": at, "deadline": deadline, "connection": connection}
            return await asyncio.to_thread(client.submit, agent, prompt, **fields)
        with identified(operation_id) as fields["operation_id"]:
            fields |= {"input": with_plain_messages(input), "timing": checked_timing(at, deadline)}
            job = await asyncio.to_thread(checked_job, backend.config, agent, prompt, **fields)
            ledger = await asyncio.to_thread(backend.identity)
            with traced(job) as job:
                request = caller_transactions.submitting(job, replace)
                return await caller_transactions.run_async(connection, ledger, request)

    async def signal(
        self,
        operation_id: str,
        name: str,
        data: Any = None,
        *,
        key: str | None = None,
        user: str | None = None,
        connection: Any = None,
    ) -> Operation:
        """As `Client.signal`, but `connection` is an async one, SQLAlchemy's or psycopg's."""
        client, backend = self._client, self._client.backend
        # Over HTTP, the sync client refuses a connection with the right message.
        if connection is None or not isinstance(backend, LedgerBackend):
            return await asyncio.to_thread(
                client.signal, operation_id, name, data, key=key, user=user, connection=connection
            )
        await asyncio.to_thread(check_signal, operation_id, name, data, key, user)
        ledger = await asyncio.to_thread(backend.identity)
        request = backend.signalling(operation_id, name, data, key, user)
        return await caller_transactions.run_async(connection, ledger, request)

    async def wait(
        self, operation_id: str, *, timeout: float | None = None, user: str | None = None
    ) -> Operation:
        """As `Client.wait`."""
        return await self._client.backend.follower.wait(operation_id, timeout, user)

    async def stream(
        self,
        operation_id: str,
        *,
        after: str | None = None,
        through_questions: bool = False,
        user: str | None = None,
    ) -> AsyncIterator[StreamPart]:
        """As `Client.stream`, for `async for`."""
        reading = Reading(operation_id, user, Cursor.parse(after), through_questions)
        async with contextlib.aclosing(self._client.backend.follower.pages(reading)) as pages:
            async for page in pages:
                for part in page:
                    yield part
