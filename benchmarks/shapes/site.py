"""Runs the shapes on a real worker with SQLite, and as plain graphs in this process."""

import asyncio
import contextlib
import json
import re
import sqlite3
import uuid
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from langgraph.store.memory import InMemoryStore
from langgraph_sdk import get_sync_client

from benchmarks.shapes import graphs
from benchmarks.stack import Stack
from holdover.ledger.auth import identities
from holdover.ledger.connection.database import Database
from holdover.ledger.sql.tables import metadata
from holdover.records import Status
from tests.support.processes import free_port, until

_PATIENCE_SECONDS = 600


class Site:
    def __init__(self, stack: Stack, shapes: Iterable[str]) -> None:
        named = {shape: f"{graphs.__name__}:{shape}" for shape in shapes}
        project = {"dependencies": ["."], "graphs": named}
        (stack.folder / "langgraph.json").write_text(json.dumps(project))
        self._stack, self._file = stack, stack.folder / "ledger.db"
        settings = {"langgraph_file": "langgraph.json", "database": f"sqlite:///{self._file}"}
        self._client = stack.configure(settings)
        worker = stack.worker("worker")
        until(lambda: "worker ready" in worker.output, "the worker")
        self.pid = worker.popen.pid

    def run_jobs(self, shape: str, n: int) -> None:
        thread = str(uuid.uuid4())
        inputs = graphs.inputs_of(shape, n)
        jobs = [self._client.submit(shape, input=each, thread=thread) for each in inputs]
        for job in reversed(jobs):
            ended = self._client.wait(job.operation_id, timeout=_PATIENCE_SECONDS)
            if ended.status is not Status.COMPLETED:
                raise RuntimeError(f"{shape} has not completed: {ended.error}")

    def run_through_the_api(self, shape: str, n: int) -> None:
        thread_id = self._sdk.threads.create()["thread_id"]
        for each in graphs.inputs_of(shape, n):
            self._sdk.runs.wait(thread_id, shape, input=each)

    @cached_property
    def _sdk(self) -> Any:
        with contextlib.closing(Database(self._client.config)) as database:
            _, key = database.write(identities.create_key, "operator", None, None)
        port = free_port()
        words = ["serve", "--config", self._stack.config, "--port", port]
        self._stack.spawn("serve", "holdover", *words).wait_for_port(port)
        sdk = get_sync_client(
            url=f"http://127.0.0.1:{port}", api_key=key, timeout=_PATIENCE_SECONDS
        )
        self._stack.close_at_exit(sdk.close)
        return sdk

    def stored(self) -> tuple[Counter[str], int]:
        """The bytes in all columns of each table, and how many checkpoints there are."""
        sizes = Counter[str]()
        with contextlib.closing(sqlite3.connect(self._file)) as ledger:
            for name, table in metadata.tables.items():
                lengths = (f'total(length(CAST("{each.name}" AS BLOB)))' for each in table.c)
                [(size,)] = ledger.execute(f"SELECT {' + '.join(lengths)} FROM {name}")
                sizes[name.removeprefix("holdover_")] = int(size)
            [(steps,)] = ledger.execute("SELECT count(*) FROM holdover_checkpoints")
        return sizes, steps

    def peak_megabytes(self) -> float:
        """The worker's memory, since the last call."""
        process = Path(f"/proc/{self.pid}")
        (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text())
        (process / "clear_refs").write_text("5")
        return int(kibibytes) * 1024 / 1e6


def run_plain(shape: str, n: int) -> None:
    """Nothing is stored, so each turn is given the conversation so far."""
    graph = getattr(graphs, shape).copy({"store": InMemoryStore()})

    async def run() -> None:
        messages: list[Any] = []
        for each in graphs.inputs_of(shape, n):
            given = each | {"messages": messages + each.get("messages", [])}
            messages = (await graph.ainvoke(given, output_keys=["messages"]))["messages"]

    asyncio.run(run())
