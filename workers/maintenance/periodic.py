"""Work that a worker does again and again, on a thread of its own."""

import threading
from abc import ABC, abstractmethod

import structlog

from holdover.errors import Unavailable


class Chore(ABC):
    def __init__(self, log: structlog.stdlib.BoundLogger, pause_seconds: float) -> None:
        self._log = log
        self._pause_seconds = pause_seconds
        self._name = type(self).__name__.lower()
        self._stopped = threading.Event()

    @abstractmethod
    def one_pass(self) -> int:
        """Returns how much it has done. After any, the next pass follows at once."""

    def start(self) -> None:
        threading.Thread(target=self._repeat, name=f"holdover-{self._name}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _repeat(self) -> None:
        while not self._stopped.is_set():
            try:
                if self.one_pass():
                    continue
            except Unavailable:  # The heartbeat reports that.
                pass
            except Exception:
                self._log.exception(f"the {self._name} failed, and will try again")
            self._stopped.wait(self._pause_seconds)
