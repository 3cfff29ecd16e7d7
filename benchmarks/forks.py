"""Processes forked from one that has done the imports, which take a worker seconds of CPU."""

import contextlib
import multiprocessing
import os
import pkgutil
import signal
from pathlib import Path
from typing import Any

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["benchmarks.preloaded"])
# The exit code that every fork seems to have once the process that forked it has ended.
_ORPHANED = 255


class Fork:
    """Runs `module:function` in a session of its own, with its output in `log`."""

    def __init__(self, log: Path, function: str, *args: Any, **kwargs: Any) -> None:
        self.log = log
        log.touch()
        self._process = _context.Process(target=_run, args=(log, function, args, kwargs))
        self._process.start()
        assert self._process.pid is not None
        self.pid = self._process.pid

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    def send(self, number: int) -> None:
        if self.exit_code is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        if self.exit_code is None:
            self._process.kill()
            self._process.join()
        elif self.exit_code == _ORPHANED:  # `timeout` signals the benchmark's whole group.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)


def _run(log: Path, function: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    os.setsid()
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    pkgutil.resolve_name(function)(*args, **kwargs)
