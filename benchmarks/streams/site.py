"""`holdover serve` on PostgreSQL, and readers that cost the machine as little as they can."""

import asyncio
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from benchmarks.database_cost import server_pids, transactions
from benchmarks.stack import Stack
from holdover.ledger.connection.database import Database
from tests.support.processes import Process, free_port


class Site:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        postgres, self.redis = stack.start_services()
        self.client = stack.configure(
            {
                "database": postgres.new_database(),
                "broker": self.redis.url,
                "agents": {"clock": {"factory": "benchmarks.streams.agent:build"}},
            }
        )
        self.database = Database(self.client.config)
        stack.close_at_exit(self.database.close)
        self.key = stack.operator_key()
        self.port = free_port()
        self.postmaster = postgres.process.popen.pid

    def serve(self) -> Process:
        return self._stack.serve(self.port)

    def database_seconds(self) -> float:
        return process_seconds([self.postmaster, *server_pids(self.database)])

    def transactions(self) -> int:
        return transactions(self.database)


def process_seconds(pids: Iterable[int]) -> float:
    """CPU time, with that of the threads and children that have ended."""
    ticks = 0
    for pid in pids:
        with contextlib.suppress(FileNotFoundError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


async def get(port: int, path: str, key: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Returns once the response's head has come."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"Host: localhost\r\nAuthorization: Bearer {key}\r\nConnection: close\r\n\r\n"
    writer.write(f"GET {path} HTTP/1.1\r\n{head}".encode())
    if not (answer := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"{path} answered {answer.decode()}")
    return reader, writer
