"""What Holdover's supervisors share: they note signals, and end their children in good order."""

import contextlib
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence

from holdover.child_process import Child
from holdover.config import Config

PAUSE_SECONDS = 0.1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# What a worker gets beyond `shutdown_seconds`, to hand its jobs back and exit.
_EXIT_SECONDS = 10


class BaseSupervisor(ABC):
    _config: Config
    # One of these, after any first signal, kills the children at once. A closing terminal sends
    # SIGHUP more than once, which is no sign of impatience.
    _urging_signals: Collection[int] = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT)

    def __init__(self) -> None:
        self._children: list[Child] = []
        self._stopping: set[Child] = set()
        self._signals: list[int] = []

    @abstractmethod
    def _supervise(self) -> None:
        """Start the children, and look after them until there are `_signals`."""

    @abstractmethod
    def _announce_stop(self) -> None: ...

    @abstractmethod
    def _look_at_stop(self) -> None:
        """Remove the children that have ended."""

    def _run_children(self) -> None:
        with self._noting_signals():
            try:
                self._supervise()
            finally:
                self._stop_all()

    def _ask_to_stop(self, children: Sequence[Child]) -> float:
        """Gives the time by which they should have ended. A second signal would hurry a child."""
        for child in set(children) - self._stopping:
            child.ask_to_stop()
            self._stopping.add(child)
        return time.monotonic() + self._config.shutdown_seconds + _EXIT_SECONDS

    def _stop_all(self) -> None:
        try:
            deadline = self._ask_to_stop(self._children)
            # A terminal that has hung up takes no output, and the workers still need their time.
            with contextlib.suppress(OSError):
                self._announce_stop()
            while self._children and time.monotonic() < deadline and not self._is_urged():
                with contextlib.suppress(OSError):
                    self._look_at_stop()
                time.sleep(PAUSE_SECONDS)
        finally:
            for child in list(self._children):
                self._remove(child)

    def _is_urged(self) -> bool:
        return any(number in self._urging_signals for number in self._signals[1:])

    def _remove(self, child: Child) -> None:
        self._children.remove(child)
        self._stopping.discard(child)
        child.kill()

    @contextlib.contextmanager
    def _noting_signals(self) -> Iterator[None]:
        """An exception from a handler could come between a child's start and its being listed."""
        earlier = {
            number: signal.signal(number, lambda number, _: self._signals.append(number))
            for number in _STOP_SIGNALS
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN  # nohup
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
