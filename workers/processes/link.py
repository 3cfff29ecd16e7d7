"""The two ends of the socket between a worker and its supervisor.

The worker reports once when it is ready, and again whenever it is asked. The socket is also the
worker's lifeline, so the worker stops when the supervisor dies.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe

from prometheus_client import CollectorRegistry, Metric, ProcessCollector

from holdover.errors import HoldoverError
from holdover.telemetry.monitoring_port import Probed
from holdover.workers.processes.lifeline import stop_with_supervisor


@dataclass(frozen=True)
class Report:
    why_unhealthy: str | None
    why_not_ready: str | None
    metrics: Sequence[Metric]


class LinkToSupervisor:
    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)
        self._sending = threading.Lock()
        stop_with_supervisor(self._connection, on_request=self._report)

    @contextlib.contextmanager
    def passing_on_refusal(self) -> Iterator[None]:
        """Sends a startup error to the supervisor, which prints it once for all its workers."""
        try:
            yield
        except (HoldoverError, SystemExit) as error:
            if isinstance(error, SystemExit) and not isinstance(error.code, str):
                raise
            self._send(str(error))
            raise SystemExit(1) from None

    def report_ready(self, probed: Probed, registry: CollectorRegistry | None) -> None:
        self._probed, self._registry = probed, registry
        if registry:
            ProcessCollector(registry=registry)
        self._report()

    def _report(self) -> None:
        metrics = list(self._registry.collect()) if self._registry else []
        self._send(Report(self._probed.why_unhealthy(), self._probed.why_not_ready(), metrics))

    def _send(self, message: Report | str) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._connection.send(message)


class LinkToWorker:
    def __init__(self) -> None:
        self._connection, self.workers_end = Pipe()
        # This is the worker's latest report, or None until it is ready.
        self.report: Report | None = None
        self.refusal: str | None = None
        self._asked_at: float | None = None
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def silent_seconds(self) -> float:
        asked_at = self._asked_at
        return 0 if asked_at is None else time.monotonic() - asked_at

    def ask(self) -> None:
        """Asks for a report, unless one is pending, so a frozen worker's socket never fills."""
        with self._changed, contextlib.suppress(OSError):
            if self.report and self._asked_at is None:
                self._connection.send_bytes(b"?")
                self._asked_at = time.monotonic()

    def wait_for_answer(self, patience_seconds: float) -> None:
        """Waits for the report.

        The time counts from the request, so a frozen worker delays only once.
        """
        with self._changed:
            seconds = patience_seconds - self.silent_seconds
            self._changed.wait_for(lambda: self._asked_at is None, seconds)

    def read_to_end(self, seconds: float) -> None:
        self._reader.join(seconds)

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                message = self._connection.recv()
                with self._changed:
                    if isinstance(message, Report):
                        self.report, self._asked_at = message, None
                    else:
                        self.refusal = message
                    self._changed.notify_all()
        with self._changed:
            self._connection.close()
            self._asked_at = None
            self._changed.notify_all()
