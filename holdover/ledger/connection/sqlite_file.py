"""Notices that a SQLite ledger's file is gone. SQLite would keep writing to the deleted file."""

import os

from holdover.errors import Unavailable


class SqliteFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self._identity: tuple[int, int] | None = None

    def require_same(self, *_: object) -> None:
        """Raise Unavailable if the file has been deleted or replaced since it was first opened."""
        try:
            found = os.stat(self._path)
        except FileNotFoundError:
            identity = None
        else:
            identity = found.st_dev, found.st_ino
        self._identity = self._identity or identity
        if identity != self._identity:
            raise Unavailable(
                f"The ledger {self._path} has been {'replaced' if identity else 'deleted'} since "
                "this process opened it. Start the process again, or make a new Client."
            )
