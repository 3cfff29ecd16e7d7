"""A Python process that a command starts, and whose output the command may keep."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

# A grandchild may hold the pipe open after the child has gone.
_LAST_WORDS_SECONDS = 1
_FIRST_LINES = 100
_LAST_LINES = 12


class Child:
    """It has a session of its own, so that Ctrl-C reaches only its parent, which then ends it."""

    def __init__(
        self,
        name: str,
        python_arguments: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        descriptors: Sequence[int] = (),
        keeps_output: bool = True,
    ) -> None:
        """Unless its output is kept, it writes to this process's stdout and stderr."""
        self.name = name
        self.first_lines: list[str] = []
        self._lines: deque[str] = deque()
        self._process = subprocess.Popen(
            [sys.executable, "-u", *python_arguments],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if keeps_output else None,
            stderr=subprocess.STDOUT if keeps_output else None,
            pass_fds=descriptors,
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

    def last_words(self) -> str:
        """The last of the lines that have not been taken."""
        if self.ending():
            self._reader.join(_LAST_WORDS_SECONDS)
        lines = "\n".join(self._lines.copy()).strip().splitlines()
        return "\n".join(lines[-_LAST_LINES:])

    def ending(self) -> str | None:
        """How it ended, or None while it runs."""
        if (code := self._process.poll()) is None:
            return None
        return f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"

    def why_it_ended(self) -> str:
        """A worker that refuses to start says why in its last line, and exits 1."""
        words, code = self.last_words(), self._process.returncode
        if code == 1 and words and 'File "' not in words:
            return words.splitlines()[-1]
        return f"Its exit code is {code}, and its log ends:\n{words}"

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        """Kill it, and whatever it has started. Not long after its end: its ID may be reused."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self._reader.join(_LAST_WORDS_SECONDS)

    def _read(self) -> None:
        if self._process.stdout is None:
            return
        with self._process.stdout as output:
            for line in output:
                self._lines.append(text := line.rstrip("\n"))
                if len(self.first_lines) < _FIRST_LINES:
                    self.first_lines.append(text)
