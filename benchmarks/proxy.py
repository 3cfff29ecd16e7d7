"""A loopback TCP proxy that takes turns among its upstream ports, and cuts connections."""

import asyncio
import contextlib
import signal
from collections import deque
from collections.abc import Sequence

from benchmarks.stack import Stack
from tests.support.processes import accepts, free_port, until


class Proxy:
    """It has a process of its own, so that a busy benchmark does not delay the traffic."""

    def __init__(self, stack: Stack, name: str, upstreams: Sequence[int]) -> None:
        self.port = free_port()
        self._process = stack.fork(f"proxy-{name}", f"{__name__}:serve", self.port, upstreams)
        until(lambda: accepts(self.port), f"the proxy for {name}")

    def cut(self) -> None:
        """Drop every open connection, with whatever it had not passed on. New ones work."""
        self._process.send(signal.SIGUSR1)


def serve(port: int, upstreams: Sequence[int]) -> None:
    asyncio.run(_Relay(upstreams).serve(port))


class _Relay:
    def __init__(self, upstreams: Sequence[int]) -> None:
        self._upstreams = deque(upstreams)
        self._open: set[asyncio.StreamWriter] = set()

    async def serve(self, port: int) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, self._cut)
        server = await asyncio.start_server(self._relay, "127.0.0.1", port, backlog=1024)
        await server.serve_forever()

    def _cut(self) -> None:
        for writer in self._open:
            writer.transport.abort()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._upstreams.rotate()
        for port in list(self._upstreams):
            try:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            except OSError:
                continue
            self._open |= {writer, far_writer}
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
            self._open -= {writer, far_writer}
            return
        writer.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while (data := await reader.read(2**16)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
