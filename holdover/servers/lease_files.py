"""On SQLite a lease is renewed by touching a file, as a heartbeat would starve among writers."""

import os
import time
from contextlib import suppress
from pathlib import Path


class LeaseFiles:
    def __init__(self, database_file: str) -> None:
        self._folder = Path(f"{Path(database_file).resolve()}-leases")
        self._folder.mkdir(exist_ok=True)

    def create(self, lease: str) -> None:
        with suppress(OSError):  # Without its file, the lease only lapses early.
            (self._folder / lease).touch()

    def renew(self, lease: str) -> None:
        with suppress(OSError):
            os.utime(self._folder / lease)

    def remove(self, lease: str) -> None:
        with suppress(OSError):
            (self._folder / lease).unlink()

    def renewed_within(self, lease: str, seconds: float) -> bool:
        try:
            return time.time() - (self._folder / lease).stat().st_mtime < seconds
        except OSError:
            return False

    def prune(self, keep_seconds: float) -> None:
        """Deletes the files that killed replicas have left behind."""
        for file in self._folder.glob("*"):
            if not self.renewed_within(file.name, keep_seconds):
                self.remove(file.name)
