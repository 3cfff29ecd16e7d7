"""The Python client, for async code."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from holdover.producers.client import Client, ConfigSource, polling_pauses
from holdover.records import Operation

P = ParamSpec("P")
T = TypeVar("T")


def _in_thread(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, self._client, *args, **kwargs)

    return call


class AsyncClient:
    """`Client`'s methods as coroutines. None of them blocks the event loop."""

    def __init__(self, config: ConfigSource = None) -> None:
        self._client = Client(config)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _in_thread(Client.close)
    submit = _in_thread(Client.submit)
    status = _in_thread(Client.status)
    history = _in_thread(Client.history)
    list = _in_thread(Client.list)
    questions = _in_thread(Client.questions)
    question = _in_thread(Client.question)
    answer = _in_thread(Client.answer)
    cancel = _in_thread(Client.cancel)
    retry = _in_thread(Client.retry)
    workers = _in_thread(Client.workers)

    async def wait(
        self, operation_id: str, *, timeout: float | None = None, user: str | None = None
    ) -> Operation:
        """Wait until the operation ends or asks. Raises TimeoutError after `timeout` seconds."""
        pauses = polling_pauses(operation_id, timeout)
        while not (operation := await self.status(operation_id, user=user)).status.settled:
            await asyncio.sleep(next(pauses))
        return operation
