"""A server that is a child process, and that ends with its session or its worker."""

import asyncio
import contextlib
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from holdover.tasks.mcp import wire
from holdover.telemetry.log import server_output

_CHUNK_BYTES = 2**18
_EXIT_SECONDS = 2
_STDERR = 2
# The keeper leads the server's process group, and reads a pipe that only the worker writes to. The
# system closes that pipe however the worker ends. The keeper then ends the group, itself included.
_KEEPER = "trap '' HUP INT TERM TTIN TTOU; read _; kill -s TERM 0; sleep 1; kill -s KILL 0"


class _Pipes(asyncio.subprocess.SubprocessStreamProtocol):
    """`Process.wait` would also wait for the server's children to let go of its pipes."""

    def __init__(self, on_exit: Callable[[], None]) -> None:
        super().__init__(_CHUNK_BYTES, asyncio.get_running_loop())
        self._on_exit = on_exit
        self._exited = asyncio.Event()
        self._unlogged = b""

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd == _STDERR and isinstance(data, bytes):
            self._log(data)
        else:
            super().pipe_data_received(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDERR:
            self._log(b"\n")
        super().pipe_connection_lost(fd, exc)

    def _log(self, data: bytes) -> None:
        """Logs only whole lines, as half of a secret would not be redacted."""
        *lines, rest = (self._unlogged + data).split(b"\n")
        self._unlogged = rest[:_CHUNK_BYTES]
        for line in filter(bytes.strip, lines):
            server_output.info("%s", line.decode(errors="replace"))

    def process_exited(self) -> None:
        super().process_exited()
        self._exited.set()
        self._on_exit()

    async def wait_for_exit(self) -> None:
        with anyio.move_on_after(_EXIT_SECONDS, shield=True):
            await self._exited.wait()


@contextlib.asynccontextmanager
async def over_stdio(
    command: Sequence[str], variables: Mapping[str, str], folder: Path
) -> AsyncIterator[Any]:
    async with _running(command, variables, folder) as pipes:
        assert pipes.stdin is not None
        assert pipes.stdout is not None
        received, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        with received, incoming, outgoing, to_send:
            async with anyio.create_task_group() as pumps:
                pumps.start_soon(_read, pipes.stdout, received)
                pumps.start_soon(_write, pipes.stdin, to_send, received.close)
                yield incoming, outgoing
                pumps.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def _running(
    command: Sequence[str], variables: Mapping[str, str], folder: Path
) -> AsyncIterator[_Pipes]:
    environment = get_default_environment()
    # The keeper comes first, so that there is no moment at which a server has none.
    keeper = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _KEEPER),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
        process_group=0,
    )
    assert keeper.stdin is not None
    end_group = keeper.stdin.close
    try:
        process, pipes = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Pipes(on_exit=end_group),
            *command,
            # Under Celery, sys.stderr is a proxy without a descriptor.
            stderr=sys.__stderr__ if server_output.disabled else subprocess.PIPE,
            env=environment | dict(variables),
            cwd=folder,
            process_group=keeper.pid,
        )
        try:
            yield pipes
        finally:
            assert pipes.stdin is not None
            pipes.stdin.close()
            with contextlib.closing(process):
                await pipes.wait_for_exit()
                end_group()
                await pipes.wait_for_exit()
    finally:
        end_group()


async def _read(output: asyncio.StreamReader, received: ObjectSendStream[SessionMessage]) -> None:
    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await output.read(_CHUNK_BYTES):
            yield chunk

    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        async with received:
            async for line in wire.lines(chunks()):
                try:
                    message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:  # Servers print banners and logs here too.
                    continue
                await received.send(SessionMessage(message))


async def _write(
    pipe: asyncio.StreamWriter,
    to_send: ObjectReceiveStream[SessionMessage],
    on_broken: Callable[[], None],
) -> None:
    try:
        async with to_send:
            async for each in to_send:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                pipe.write(f"{line}\n".encode())
                await pipe.drain()
    except OSError:
        on_broken()
