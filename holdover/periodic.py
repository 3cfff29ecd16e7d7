"""The one kind of periodic loop. It has its own thread, which no blocked event loop stops."""

import threading
from abc import ABC, abstractmethod

from holdover.errors import Unavailable
from holdover.telemetry.log import Logger


class PeriodicLoop(ABC):
    # Whether a pause comes before the first pass too.
    pauses_first = False

    def __init__(self, name: str, log: Logger, pause_seconds: float) -> None:
        self._loop_name = name
        self._log = log
        self._pause_seconds = pause_seconds
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"holdover-{name}", daemon=True)

    @abstractmethod
    def one_pass(self) -> int | None:
        """Does the work once. If it returns a count above 0, the next pass follows at once."""

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Asks the loop to end, without waiting for a pass that is under way."""
        self._stopped.set()

    def _pause(self) -> None:
        self._stopped.wait(self._pause_seconds)

    def _run(self) -> None:
        if self.pauses_first:
            self._pause()
        while not self._stopped.is_set():
            try:
                if self.one_pass():
                    continue
            except Unavailable:  # The heartbeat logs an outage of the database.
                pass
            except Exception:
                self._log.exception(f"the {self._loop_name} failed, and will try again")
            self._pause()
