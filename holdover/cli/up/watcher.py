"""Tells which of a deployment's files have been saved since its processes loaded them."""

import json
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path

import watchfiles

from holdover.cli.up.file_audit import Stamp, stamp
from holdover.cli.up.sources import CODE_SUFFIXES, code_files, config_files
from holdover.config import Config

_WAIT_MILLISECONDS = 100
# Saves that follow each other more closely than this count as one.
_SETTLE_SECONDS = 0.4


class Watcher:
    """Detects saves by comparing the files' stamps.

    File system events only say when to compare, so no save is lost while a watch is renewed.
    """

    def __init__(self, config: Config) -> None:
        # The processes append what `file_audit` reports. A pipe could fill, and block them.
        self.reports = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._bytes_read = 0
        self.loaded_by: defaultdict[str, set[Path]] = defaultdict(set)
        self._written: set[str] = set()
        self._stamps: dict[Path, Stamp] = {}
        self._watched: set[Path] = set()
        self._events: Generator[set[tuple[watchfiles.Change, str]], None, None] | None = None
        self._changes: dict[Path, Stamp] = {}
        self._changed_at = 0.0
        self.follow(config)

    def follow(self, config: Config) -> None:
        """Also watches the files that this config refers to, from their present state on."""
        self._config = config
        for path in self._search():
            self._stamps.setdefault(path, stamp(path))

    def wait(self) -> set[Path]:
        """Waits briefly, and returns the saved files once a burst of saves has ended."""
        has_news = self._read_reports() | self._renew_watch()
        assert self._events is not None
        try:
            touched = {Path(path) for _, path in next(self._events)}
        except FileNotFoundError:  # A folder was deleted just as its watch began.
            self._events = None
            return set()
        if touched & self._watched:  # A folder that is replaced takes its watch with it.
            self._watched = set()
        if any(path.suffix in CODE_SUFFIXES or os.path.isdir(path) for path in touched):
            for path in self._search():
                self._stamps.setdefault(path, None)
        if (has_news or touched or self._changes) and (now := self._compare()) != self._changes:
            self._changes, self._changed_at = now, time.monotonic()
        if time.monotonic() < self._changed_at + _SETTLE_SECONDS:
            return set()
        saved, self._changes = self._changes, {}
        self._stamps |= saved
        return set(saved)

    def close(self) -> None:
        if self._events:
            self._events.close()
        self.reports.close()

    def _search(self) -> set[Path]:
        self.config_files = config_files(self._config)
        code, self._folders = code_files(self._config)
        return self.config_files | code

    def _compare(self) -> dict[Path, Stamp]:
        changes = {path: now for path, old in self._stamps.items() if (now := stamp(path)) != old}
        # A process reports a write before making it, so its writes among these are now known.
        if self._read_reports():
            return self._compare()
        return {
            path: now
            for path, now in changes.items()
            if path == self._config.path or os.path.realpath(path) not in self._written
        }

    def _read_reports(self) -> bool:
        """Reads the processes' new reports, and returns whether they name an unwatched file."""
        descriptor, known = self.reports.fileno(), len(self._stamps)
        unread = os.fstat(descriptor).st_size - self._bytes_read
        for line in os.pread(descriptor, unread, self._bytes_read).split(b"\n")[:-1]:
            self._bytes_read += len(line) + 1
            process, path, is_write, when_read = json.loads(line)
            if is_write:
                self._written.add(path)
            else:
                self.loaded_by[process].add(Path(path))
                self._stamps.setdefault(Path(path), when_read)
        return len(self._stamps) > known

    def _renew_watch(self) -> bool:
        """Watches the files' folders, and returns whether the watch had to be renewed.

        Editors replace a file when they save it, and watching whole trees could use up inotify's
        watches.
        """
        links = (Path(os.path.realpath(path)) for path in self._stamps if os.path.islink(path))
        wanted = self._folders | {path.parent for path in (*self._stamps, *links)}
        folders = {next(filter(os.path.isdir, (each, *each.parents))) for each in wanted}
        if self._events and folders == self._watched:
            return False
        if self._events:
            self._events.close()
        self._watched = folders
        self._events = watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=_WAIT_MILLISECONDS,
            rust_timeout=_WAIT_MILLISECONDS,
            yield_on_timeout=True,
            recursive=False,
            ignore_permission_denied=True,
        )
        return True
