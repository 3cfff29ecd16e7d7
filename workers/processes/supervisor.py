"""Keeps a number of worker processes running, and starts a dead one again."""

import contextlib
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass

from holdover.child_process import Child
from holdover.config import Config
from holdover.errors import HoldoverError
from holdover.supervision import PAUSE_SECONDS, BaseSupervisor
from holdover.telemetry.log import log
from holdover.telemetry.log_format import configure_logs
from holdover.telemetry.monitoring_port import MonitoringPort
from holdover.workers.names import numbered_name
from holdover.workers.processes.link import LinkToWorker
from holdover.workers.processes.monitor import Monitor

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
# A process that has run for this long is started again after the first backoff.
_STABLE_SECONDS = 60
_LAST_REPORT_SECONDS = 1


@dataclass
class _Worker:
    """One name, under which one process runs after another."""

    name: str
    process: tuple[Child, LinkToWorker] | None = None
    # When its process was started or, while it has none, when the next is due.
    start_at: float = 0
    backoff_seconds: float = 0
    # Why its last process never became ready.
    start_fault: str | None = None

    @property
    def is_up(self) -> bool:
        return self.process is not None and self.process[1].report is not None


def next_backoff_seconds(last_seconds: float, ran_seconds: float) -> float:
    if not last_seconds or ran_seconds > _STABLE_SECONDS:
        return _FIRST_BACKOFF_SECONDS
    return min(2 * last_seconds, _LONGEST_BACKOFF_SECONDS)


class WorkerSupervisor(BaseSupervisor):
    # As for one worker, a second SIGTERM changes nothing. Wrappers such as `timeout` send two.
    _urging_signals = (signal.SIGINT, signal.SIGQUIT)

    def __init__(self, config: Config, name: str | None, count: int, options: Sequence[str]):
        """Each process is `holdover worker` with these options."""
        super().__init__()
        self._config = config
        self._options = options
        self._workers = [_Worker(numbered_name(name, number + 1)) for number in range(count)]
        self._monitor = Monitor(count)

    def run(self) -> None:
        """Runs until a signal comes. Raises HoldoverError if none of the processes can start."""
        configure_logs(self._config)
        with contextlib.ExitStack() as stack:
            if (settings := self._config.monitoring).port:
                monitor = self._monitor
                port = MonitoringPort(settings, monitor, monitor.registry, adds_process=False)
                stack.callback(port.close)
            self._run_children()

    def _supervise(self) -> None:
        while not self._signals:
            for worker in self._workers:
                if worker.process is None:
                    if worker.start_at <= time.monotonic():
                        self._start(worker)
                elif (ending := worker.process[0].ending()) and not self._signals:
                    self._plan_restart(worker, ending)
            time.sleep(PAUSE_SECONDS)

    def _start(self, worker: _Worker) -> None:
        link = LinkToWorker()
        with link.workers_end as end:
            # -P keeps the user's files from shadowing libraries.
            command = ["-P", "-m", "holdover", "worker", f"--config={self._config.path}"]
            command += [*self._options, f"--name={worker.name}", f"--supervisor={end.fileno()}"]
            try:
                child = Child(worker.name, command, descriptors=[end.fileno()], keeps_output=False)
            except OSError as error:  # The system is out of memory or of processes.
                self._back_off(worker, "was not started", str(error))
                return
        self._children.append(child)
        self._monitor.add(link, is_restart=worker.backoff_seconds > 0)
        worker.process, worker.start_at = (child, link), time.monotonic()

    def _plan_restart(self, worker: _Worker, ending: str) -> None:
        assert worker.process
        child, link = worker.process
        self._remove(child)
        link.read_to_end(_LAST_REPORT_SECONDS)
        self._monitor.remove(link)
        worker.process = None
        fault = link.refusal or f"{worker.name} {ending} before it was ready."
        self._back_off(worker, ending, None if link.report else fault)

    def _back_off(self, worker: _Worker, ending: str, start_fault: str | None) -> None:
        worker.start_fault, now = start_fault, time.monotonic()
        is_any_up = any(each.is_up for each in self._workers)
        if not is_any_up and all(each.start_fault for each in self._workers):
            raise HoldoverError(start_fault)
        worker.backoff_seconds = next_backoff_seconds(worker.backoff_seconds, now - worker.start_at)
        worker.start_at = now + worker.backoff_seconds
        # While none is up, the others may be about to fail for the same reason.
        if is_any_up or not start_fault:
            about = log.bind(error=start_fault) if start_fault else log
            message = f"a worker process {ending}, and will be started again"
            about.warning(message, worker=worker.name, seconds=worker.backoff_seconds)

    def _announce_stop(self) -> None:
        self._monitor.is_stopping = True

    def _look_at_stop(self) -> None:
        for child in list(self._children):
            if child.ending():
                self._remove(child)
