"""Calls the Agent Server's API as a careful program would, while its replicas come and go."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from holdover import Unavailable

_PAUSE_SECONDS = 0.5
_READ_SECONDS = 10
# A write that was given up could still land later, and nobody would know.
_WRITE_SECONDS = 100

T = TypeVar("T")


class Stopped(Exception):
    """The soak is over."""


class Refused(Exception):
    """The API has answered with a permanent error."""

    def __init__(self, response: httpx.Response) -> None:
        request, self.status = response.request, response.status_code
        super().__init__(f"{request.method} {request.url.path}: {self.status} {response.text}")


@dataclass(frozen=True)
class Event:
    id: str | None
    name: str
    data: Any


class ApiCaller:
    def __init__(self, url: str, key: str, stop: threading.Event) -> None:
        limits = httpx.Limits(max_connections=None)
        self._http = httpx.Client(
            base_url=url, headers={"x-api-key": key}, limits=limits, trust_env=False
        )
        self._stop = stop

    def close(self) -> None:
        self._http.close()

    def pause(self, seconds: float = _PAUSE_SECONDS) -> None:
        if self._stop.wait(seconds):
            raise Stopped

    def persist(self, attempt: Callable[[], T]) -> T:
        while True:
            with contextlib.suppress(Unavailable):
                return attempt()
            self.pause()

    def send(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """A GET, or with a body a POST. Raises Unavailable if its outcome is unknown."""
        method, seconds = ("GET", _READ_SECONDS) if body is None else ("POST", _WRITE_SECONDS)
        with self._opened(method, path, json=body, timeout=seconds) as response:
            return json.loads(response.read())

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Sends a request until it gets through. The request must be safe to repeat."""
        return self.persist(lambda: self.send(path, body))

    def events(self, path: str, after: str | None) -> Iterator[Event]:
        headers = {"Last-Event-ID": after} if after else {}
        with self._opened("GET", path, headers=headers, timeout=_READ_SECONDS) as response:
            fields: dict[str, str] = {}
            for line in response.iter_lines():
                self.pause(0)  # Keep-alives would hold this thread after the soak has ended.
                if line:
                    name, _, value = line.partition(":")
                    fields[name] = fields.get(name, "") + value.strip()
                    continue
                if "event" in fields:
                    data = json.loads(fields.get("data") or "null")
                    yield Event(fields.get("id"), fields["event"], data)
                fields = {}

    @contextlib.contextmanager
    def _opened(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if response.status_code == httpx.codes.SERVICE_UNAVAILABLE:
                    raise Unavailable(path)
                if response.is_error:
                    response.read()
                    raise Refused(response)
                yield response
        except httpx.TransportError as error:
            raise Unavailable(path) from error
