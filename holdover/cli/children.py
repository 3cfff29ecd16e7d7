"""The processes that `holdover up` runs."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator

from holdover.config import Config

# A grandchild may hold the pipe open after the child has gone.
_LAST_WORDS_SECONDS = 1
_FIRST_LINES = 100


class Child:
    """A `holdover` command in a session of its own, so that Ctrl-C reaches only its parent."""

    def __init__(self, name: str, config: Config, *words: str) -> None:
        self.name = name
        self.first_lines: list[str] = []
        self._lines: deque[str] = deque()
        self._process = subprocess.Popen(
            # -P keeps the user's files from shadowing libraries.
            [sys.executable, "-P", "-u", "-m", "holdover", "--config", str(config.path), *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            text=True,
            errors="backslashreplace",
        )
        self.pid = self._process.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def take(self) -> Iterator[str]:
        """The lines that it has written since they were last taken."""
        for _ in range(len(self._lines)):
            yield self._lines.popleft()

    def ending(self) -> str | None:
        """How it ended, or None while it runs."""
        if (code := self._process.poll()) is None:
            return None
        return f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def remove(self) -> None:
        """Kill it, and whatever it has started. Call it once: its ID may be reused afterwards."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self._reader.join(_LAST_WORDS_SECONDS)

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for line in output:
                self._lines.append(text := line.rstrip("\n"))
                if len(self.first_lines) < _FIRST_LINES:
                    self.first_lines.append(text)
