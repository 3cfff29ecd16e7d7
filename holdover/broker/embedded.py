"""A kombu transport on a folder, for the stack that needs no server.

A queue is a folder and a message is a file, published and taken by rename, so that nobody reads
half a message or takes one twice. Celery's monitoring queues last as long as their consumer.
"""

import contextlib
import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from queue import Empty
from typing import IO, Any
from urllib.parse import quote

from kombu.transport import virtual
from kombu.utils import json

from holdover.broker.kombu_private import consumed_queues, deliver
from holdover.broker.order import ResumedFirst

_WORKER_WAIT_SECONDS = 0.25


@lru_cache(1000)  # Building these paths would cost an idle worker more than its polls do.
def _folder(root: str, kind: str, name: str) -> Path:
    return Path(root, kind, "_" + quote(name, safe=""))


class Channel(virtual.Channel):  # type: ignore[misc]
    supports_fanout = True

    def _folder(self, kind: str, name: str) -> Path:
        return _folder(self.connection.client.transport_options["folder"], kind, name)

    def _new_queue(self, queue: str, auto_delete: bool = False, **_: Any) -> None:
        self._folder("queues", queue).mkdir(parents=True, exist_ok=True)
        if auto_delete:
            self.connection.transient.add(queue)

    def _has_queue(self, queue: str, **_: Any) -> bool:
        return self._folder("queues", queue).is_dir()

    def _messages(self, queue: str) -> list[str]:
        try:
            return [n for n in os.listdir(self._folder("queues", queue)) if not n.startswith(".")]
        except FileNotFoundError:
            return []

    def _size(self, queue: str) -> int:
        return len(self._messages(queue))

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        folder, name = self._folder("queues", queue), f"{time.time_ns()}-{uuid.uuid4().hex}"
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".{name}"
        with contextlib.suppress(FileNotFoundError):  # Its consumer has just gone.
            draft.write_text(json.dumps(message))
            draft.rename(folder / name)

    def _put_fanout(self, exchange: str, message: Any, routing_key: str, **_: Any) -> None:
        for _key, _pattern, queue in self.get_table(exchange):
            self._put(queue, message)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for name in self._oldest_first(queue):
            path = self._folder("queues", queue) / name
            # Several workers may read a message, and it belongs to the one that removes the file.
            # A crash of the machine can leave an empty file.
            with contextlib.suppress(FileNotFoundError, ValueError):
                body = path.read_bytes()
                path.unlink()
                return json.loads(body)
        raise Empty

    def _oldest_first(self, queue: str) -> Iterator[str]:
        """Lists the folder only when the last listing is used up, as a long one is slow to list."""
        names = self.connection.listings.setdefault(queue, [])
        while names:
            yield names.pop()
        names += sorted(self._messages(queue), reverse=True)
        while names:
            yield names.pop()

    def _get_many(self, queues: list[str], timeout: float | None = None) -> None:
        order = self.connection.orders.setdefault(frozenset(queues), ResumedFirst(list(queues)))
        for queue in order.consume(len(queues)):
            with contextlib.suppress(Empty):
                deliver(self.connection, self._get(queue), order.rotate(queue))
                return
        raise Empty

    def _purge(self, queue: str) -> int:
        names = self._messages(queue)
        for name in names:
            (self._folder("queues", queue) / name).unlink(missing_ok=True)
        return len(names)

    def _queue_bind(self, exchange: str, routing_key: str, pattern: str, queue: str) -> None:
        if queue not in self.connection.transient:
            return  # Job queues are published to by name.
        folder, name = self._folder("bindings", exchange), uuid.uuid4().hex
        folder.mkdir(parents=True, exist_ok=True)
        binding = (folder / f".{name}").open("w")
        fcntl.flock(binding, fcntl.LOCK_EX)
        binding.write(json.dumps([routing_key or "", pattern or "", queue]))
        binding.flush()
        (folder / f".{name}").rename(folder / name)
        self.connection.bindings.setdefault(queue, []).append(binding)

    def _delete(self, queue: str, *_: Any, **__: Any) -> None:
        for binding in self.connection.bindings.pop(queue, []):
            binding.close()
        self.connection.listings.pop(queue, None)
        shutil.rmtree(self._folder("queues", queue), ignore_errors=True)

    def get_table(self, exchange: str) -> list[tuple[str, str, str]]:
        """The bindings whose maker still holds their lock. Others are deleted with their queues."""
        live, dead = set(), set()
        for path in self._folder("bindings", exchange).glob("[!.]*"):
            with contextlib.suppress(FileNotFoundError), path.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    live.add(tuple(json.loads(file.read())))
                    continue
                path.unlink()
                with contextlib.suppress(ValueError):
                    dead.add(json.loads(file.read())[2])
        for queue in dead - {queue for *_, queue in live}:
            shutil.rmtree(self._folder("queues", queue), ignore_errors=True)
        return list(live)


class Transport(virtual.Transport):  # type: ignore[misc]
    Channel = Channel
    driver_type = driver_name = "embedded"
    polling_interval = 0.05
    implements = virtual.Transport.implements.extend(
        asynchronous=False, exchange_type=frozenset(["direct", "topic", "fanout"])
    )

    def __init__(self, client: Any, **options: Any) -> None:
        super().__init__(client, **options)
        self.transient: set[str] = set()
        self.bindings: dict[str, list[IO[str]]] = {}
        self.listings: dict[str, list[str]] = {}
        self.orders: dict[frozenset[str], ResumedFirst] = {}

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        # A worker notices a signal only between two waits, and asks for long ones.
        if any(set(consumed_queues(channel)) - self.transient for channel in self.channels):
            timeout = _WORKER_WAIT_SECONDS
        super().drain_events(connection, timeout)

    def close_connection(self, connection: Any) -> None:
        super().close_connection(connection)
        while self.bindings:
            for binding in self.bindings.popitem()[1]:
                binding.close()
