"""A process that a command starts, and that does not outlive it."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_LINES_OF_LAST_WORDS = 12


class Child:
    def __init__(
        self,
        name: str,
        arguments: Sequence[str],
        log_folder: Path,
        cwd: Path,
        variables: Mapping[str, str],
        descriptors: Sequence[int],
    ) -> None:
        self.name = name
        # Celery's variables would lead away from the scratch broker.
        kept = {k: v for k, v in os.environ.items() if not k.startswith("CELERY_")}
        self._log = log_folder / f"{name}.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                cwd=cwd,
                env=kept | dict(variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                # Ctrl-C is for the command, which then ends its children itself.
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def last_words(self) -> str:
        """The end of its log, which is deleted with the scratch folder."""
        lines = self._log.read_text(errors="replace").strip().splitlines()
        return "\n".join(lines[-_LINES_OF_LAST_WORDS:])

    def why_it_ended(self) -> str:
        """A worker that refuses to start says why in its last line, and exits 1."""
        words, code = self.last_words(), self._process.returncode
        if code == 1 and words and 'File "' not in words:
            return words.splitlines()[-1]
        return f"Its exit code is {code}, and its log ends:\n{words}"

    def kill(self) -> None:
        if not self.has_ended:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()
