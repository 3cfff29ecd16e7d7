"""A file of JSON lines that many processes append to, and that survives their deaths."""

import json
from pathlib import Path
from typing import Any


class Log:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._read_bytes = 0
        path.touch()

    def append(self, **entry: Any) -> None:
        # One unbuffered write, so lines never interleave and a kill leaves all of one or none.
        with self._path.open("ab", buffering=0) as file:
            file.write(json.dumps(entry).encode() + b"\n")

    def news(self) -> list[dict[str, Any]]:
        """The entries that this object has not returned yet."""
        with self._path.open("rb") as file:
            file.seek(self._read_bytes)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._read_bytes += len(whole + newline)
        return [json.loads(line) for line in whole.splitlines()]
