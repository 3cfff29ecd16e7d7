"""A folder in which the test server and the scripted model write what they did, and are steered."""

import asyncio
import json
from pathlib import Path

from tests.support.processes import until


class Journal:
    def __init__(self, folder):
        self.folder = Path(folder)

    def write(self, what, **details):
        with (self.folder / f"{what}.jsonl").open("a") as file:
            file.write(json.dumps(details) + "\n")

    def read(self, what):
        file = self.folder / f"{what}.jsonl"
        text = file.read_text() if file.exists() else ""
        return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]

    def wait_for(self, what, times=1):
        until(lambda: len(self.read(what)) >= times, f"{what} x {times}")

    def setting(self, name, default=None):
        """The value that was last chosen for `name`."""
        chosen = self.read(f"setting-{name}")
        return chosen[-1]["value"] if chosen else default

    def choose(self, name, value):
        self.write(f"setting-{name}", value=value)

    def close(self, gate):
        self.choose(gate, "closed")

    def open(self, gate):
        self.choose(gate, "open")

    async def pass_through(self, gate):
        self.write(gate)
        while self.setting(gate) == "closed":
            await asyncio.sleep(0.02)
