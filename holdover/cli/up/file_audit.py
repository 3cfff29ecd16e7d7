"""Runs a command of Holdover's, and reports which files it loads and which it writes.

A name does not tell a prompt from a job's output: both may be text files beside the code.
"""

import contextlib
import json
import os
import sys
import sysconfig
from collections.abc import Collection
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from holdover.cli import main

# A file's stamp changes with each save, and is None if the file does not exist.
Stamp = str | None

_NOT_THE_USERS = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), Path(__file__).parents[2], "/dev", "/proc", "/sys")
)
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "node_modules", ".git", ".holdover"}
_DATA_SUFFIXES = (".csv", ".db", ".jsonl", ".log", ".parquet", ".pickle", ".sqlite", ".sqlite3")


def stamp(path: str | Path) -> Stamp:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"


def _is_the_users(path: str) -> bool:
    is_foreign = path.startswith(("<", *_NOT_THE_USERS))
    return not is_foreign and _LIBRARY_FOLDERS.isdisjoint(path.split(os.sep))


class _Audit:
    """An audit hook that writes a line of JSON for a file just before the file is touched."""

    def __init__(self, descriptor: int, process: str, factories: Collection[str]) -> None:
        self._descriptor, self._process, self._factories = descriptor, process, factories
        self._reported: set[tuple[str, bool]] = set()

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.rename", "os.remove"):
            # An exception here would fail the user's own call. `open` also takes descriptors.
            with contextlib.suppress(OSError, TypeError, ValueError):
                if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
                    self._note_read(os.path.abspath(os.fsdecode(arguments[0])))
                else:
                    for path in arguments[: 2 if event == "os.rename" else 1]:
                        self._report(os.path.realpath(os.fsdecode(path)), is_write=True)

    def _note_read(self, path: str) -> None:
        if _is_the_users(path) and not path.endswith(_DATA_SUFFIXES):
            # An import tries the bytecode first, even if it does not exist.
            if path.endswith(".pyc"):
                self._report(source_from_cache(path), is_write=False)
            elif self._is_loading(sys._getframe()):
                self._report(path, is_write=False)

    def _is_loading(self, frame: FrameType | None) -> bool:
        """Whether a user's module or factory is reading the file.

        What those read stays in memory until a restart, whereas a tool reads its files on each
        call.
        """
        while frame:
            code = frame.f_code
            if code.co_name == "<module>":
                return _is_the_users(code.co_filename)
            if code.co_name in self._factories and _is_the_users(code.co_filename):
                return True
            frame = frame.f_back
        return False

    def _report(self, path: str, *, is_write: bool) -> None:
        if (path, is_write) not in self._reported and _is_the_users(path):
            line = json.dumps([self._process, path, is_write, stamp(path)])
            os.write(self._descriptor, f"{line}\n".encode())
            self._reported.add((path, is_write))


if __name__ == "__main__":
    descriptor, process, factories, *words = sys.argv[1:]
    os.set_inheritable(int(descriptor), False)
    sys.addaudithook(_Audit(int(descriptor), process, factories.split(",")).hear)
    main(words)
