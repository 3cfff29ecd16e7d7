"""A loopback TCP proxy that takes turns among its upstream ports, and breaks connections."""

import asyncio
import contextlib
import random
import signal
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.stack import Stack
from tests.support.processes import accepts, free_port, until


class Proxy:
    """The proxy has a process of its own, so that a busy benchmark does not delay the traffic."""

    def __init__(self, stack: Stack, name: str, upstreams: Sequence[int]) -> None:
        self.port = free_port()
        self._process = stack.fork(f"proxy-{name}", f"{__name__}:serve", self.port, upstreams)
        until(lambda: accepts(self.port), f"the proxy for {name}")

    def cut(self) -> None:
        """Drop every open connection, with whatever it had not passed on. New ones work."""
        self._process.send(signal.SIGUSR1)

    def silence_some(self) -> None:
        """Half of the open connections stay open and pass nothing on, until the next cut."""
        self._process.send(signal.SIGUSR2)

    def silence_all(self) -> None:
        """All connections, new ones too, stay open and pass nothing on, until the next cut."""
        self._process.send(signal.SIGHUP)


def serve(port: int, upstreams: Sequence[int]) -> None:
    asyncio.run(_Relay(upstreams).serve(port))


@dataclass(eq=False)
class _Link:
    near: asyncio.StreamWriter
    far: asyncio.StreamWriter
    is_silent: bool

    async def copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while (data := await reader.read(2**16)) and not writer.is_closing():
                if not self.is_silent:
                    writer.write(data)
                    await writer.drain()
        if not self.is_silent:
            writer.close()


class _Relay:
    def __init__(self, upstreams: Sequence[int]) -> None:
        self._upstreams = deque(upstreams)
        self._open: set[_Link] = set()
        self._is_silent = False

    async def serve(self, port: int) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGUSR1, self._cut)
        loop.add_signal_handler(signal.SIGUSR2, self._silence_some)
        loop.add_signal_handler(signal.SIGHUP, self._silence_all)
        server = await asyncio.start_server(self._relay, "127.0.0.1", port, backlog=1024)
        await server.serve_forever()

    def _cut(self) -> None:
        self._is_silent = False
        for link in self._open:
            link.near.transport.abort()
            link.far.transport.abort()
        self._open.clear()

    def _silence_some(self) -> None:
        for link in random.sample(list(self._open), (len(self._open) + 1) // 2):
            link.is_silent = True

    def _silence_all(self) -> None:
        self._is_silent = True
        for link in self._open:
            link.is_silent = True

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._upstreams.rotate()
        for port in list(self._upstreams):
            try:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            except OSError:
                continue
            self._open.add(link := _Link(writer, far_writer, self._is_silent))
            await asyncio.gather(link.copy(reader, far_writer), link.copy(far_reader, writer))
            if not link.is_silent:
                self._open.discard(link)
            return
        writer.close()
