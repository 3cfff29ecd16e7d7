"""Follows operations through a server's event streams, and resumes a stream that breaks."""

import asyncio
import contextlib
import json
import random
import ssl
from collections.abc import AsyncGenerator, Callable, Mapping
from functools import cache
from typing import Any

import httpx2

from holdover.errors import HoldoverError, LimitExceeded, Unavailable
from holdover.producers.client.following.follower import Follower, Pages, Reading
from holdover.producers.client.http_wire import (
    TRANSIENT_LIMITS,
    operation_path,
    read_record,
    refusal_in,
    unreachable,
)
from holdover.records import Event, Operation, Status
from holdover.stream_parts import PART_TYPES, EventPart, StreamPart
from holdover.telemetry import tracing
from holdover.telemetry.log import log

# A server sends a comment every 15 s, so a connection that is quiet for this long is broken.
_TIMEOUT = httpx2.Timeout(10, read=40)
_RECONNECT_SECONDS = 0.5
_tls_context: Callable[[], ssl.SSLContext] = cache(httpx2.create_ssl_context)


class HttpFollower(Follower):
    def __init__(self, address: str, headers: Mapping[str, str]) -> None:
        self._address, self._headers = address, headers

    async def pages(self, reading: Reading) -> Pages:
        path = f"{operation_path(reading.operation_id)}/stream"
        query = {"user": reading.user, "through_questions": reading.through_questions}
        events = self._resuming(path, query, str(reading.after), _RetryPolicy(has_begun=False))
        async with contextlib.aclosing(events):
            async for event in events:
                if part := _part(json.loads(event.data)):
                    yield [part]

    async def status(self, operation_id: str, user: str | None) -> Operation:
        return await self._status(operation_id, user, _RetryPolicy(has_begun=False))

    async def settled(self, operation_id: str, user: str | None) -> Operation:
        retries = _RetryPolicy(has_begun=True)
        path = f"{operation_path(operation_id)}/events"
        while True:
            try:
                events = self._resuming(path, {"user": user}, "0", retries)
                async with contextlib.aclosing(events):
                    async for event in events:
                        if Status(json.loads(event.data)["data"].get("status", "running")).settled:
                            operation = await self._status(operation_id, user, retries)
                            if operation.status.settled:
                                return operation
            except LimitExceeded as refusal:  # The user's streams are all in use.
                await asyncio.sleep(refusal.retry_after_seconds)
            if (operation := await self._status(operation_id, user, retries)).status.settled:
                return operation

    async def _status(
        self, operation_id: str, user: str | None, retries: "_RetryPolicy"
    ) -> Operation:
        while True:
            try:
                async with self._get(operation_path(operation_id), {"user": user}, "json") as got:
                    return read_record(Operation, json.loads(await got.aread()))
            except HoldoverError as error:
                await retries.wait_out(error)

    async def _resuming(
        self, path: str, query: dict[str, Any], after: str, retries: "_RetryPolicy"
    ) -> AsyncGenerator[httpx2.ServerSentEvent, None]:
        while True:
            try:
                async with self._get(path, query | {"after": after}, "event-stream") as response:
                    if response.status_code == 204:
                        return
                    retries.note_success()
                    async for event in httpx2.EventSource(response, max_event_size=None):
                        if event.event == "end":
                            return
                        after = event.id
                        yield event
                await asyncio.sleep(_RECONNECT_SECONDS)
            except HoldoverError as error:
                await retries.wait_out(error)

    @contextlib.asynccontextmanager
    async def _get(
        self, path: str, query: dict[str, Any], kind: str
    ) -> AsyncGenerator[httpx2.Response, None]:
        """Sends a GET on a new client. A pool belongs to one event loop, and slows as it grows."""
        given = {name: value for name, value in query.items() if value is not None}
        headers = {"traceparent": parent} if (parent := tracing.traceparent()) else None
        http = httpx2.AsyncClient(
            base_url=self._address, headers=self._headers, timeout=_TIMEOUT, verify=_tls_context()
        )
        try:
            async with (
                http,
                http.stream("GET", f"api/{path}", params=given, headers=headers) as got,
            ):
                is_expected = got.is_success and kind in got.headers.get("content-type", "")
                if not (is_expected or got.status_code == 204):
                    await got.aread()
                    raise refusal_in(got)
                yield got
        except httpx2.TransportError as error:
            raise unreachable(http.base_url, error) from error


class _RetryPolicy:
    def __init__(self, *, has_begun: bool) -> None:
        self._has_begun, self._has_warned = has_begun, False

    def note_success(self) -> None:
        self._has_begun, self._has_warned = True, False

    async def wait_out(self, error: HoldoverError) -> None:
        """Sleeps before the next try if the error is transient, and raises it otherwise."""
        if isinstance(error, LimitExceeded) and error.limit in TRANSIENT_LIMITS:
            seconds = error.retry_after_seconds
        elif isinstance(error, Unavailable) and self._has_begun:
            if not self._has_warned:
                log.warning("%s Still waiting.", error)
            seconds, self._has_warned = _RECONNECT_SECONDS, True
        else:
            raise error
        await asyncio.sleep(seconds * random.uniform(1, 2))


def _part(data: dict[str, Any]) -> StreamPart | None:
    """Parses a part. A type or a field that a later release has added is ignored."""
    if (kind := PART_TYPES.get(data["type"])) is EventPart:
        return EventPart(data["cursor"], read_record(Event, data["event"]))
    if kind is None:
        return None
    return kind(**{name: data[name] for name in data.keys() & kind.__dataclass_fields__.keys()})
