"""Combines the health, readiness and metrics of a supervisor's workers."""

import threading
from collections.abc import Iterable, Sequence

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.samples import Sample

from holdover.workers.maintenance.stalls import UNHEALTHY_STALL_SECONDS, UNREADY_STALL_SECONDS
from holdover.workers.processes.link import LinkToWorker

# This is less than the second that Kubernetes gives a probe. After it, a worker's last report is
# used.
_ANSWER_SECONDS = 0.5
_SILENT = "a process does not answer"
# The counters count from the supervisor's start, and alert rules rely on that time.
_START_TIME = "process_start_time_seconds"


class Monitor:
    def __init__(self, count: int) -> None:
        self.is_stopping = False
        self._count = count
        self._links: list[LinkToWorker] = []
        # The last counts of ended workers are kept, because otherwise a counter would go down.
        self._ended: list[Metric] = []
        self._restarts = 0
        self._lock = threading.Lock()
        self._own_process = ProcessCollector(registry=None)
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def add(self, link: LinkToWorker, *, is_restart: bool) -> None:
        with self._lock:
            self._links.append(link)
            self._restarts += is_restart

    def remove(self, link: LinkToWorker) -> None:
        with self._lock:
            self._links.remove(link)
            counted = [each for each in _metrics_of(link) if each.type != "gauge"]
            self._ended = _add_up([*self._ended, *counted])

    def why_unhealthy(self) -> str | None:
        """Reports a stalled worker.

        A dead one does not count, because the supervisor restarts it.
        """
        for link in self._ask_all():
            if link.silent_seconds > UNHEALTHY_STALL_SECONDS:
                return _SILENT
            if link.report and link.report.why_unhealthy:
                return link.report.why_unhealthy
        return None

    def why_not_ready(self) -> str | None:
        if self.is_stopping:
            return "shutting down"
        links = self._ask_all()
        reports = [link.report for link in links if link.report]
        if len(reports) < self._count:
            return f"{len(reports)} of {self._count} processes are running"
        if any(link.silent_seconds > UNREADY_STALL_SECONDS for link in links):
            return _SILENT
        return next(filter(None, (report.why_not_ready for report in reports)), None)

    def collect(self) -> Iterable[Metric]:
        self._ask_all()
        with self._lock:
            workers = [*self._ended, *(each for link in self._links for each in _metrics_of(link))]
            about = "Worker processes that were started again."
            restarts = CounterMetricFamily("holdover_process_restarts", about, self._restarts)
        workers = [each for each in workers if each.name != _START_TIME]
        return _add_up([*workers, restarts, *self._own_process.collect()])

    def _ask_all(self) -> list[LinkToWorker]:
        links = list(self._links)
        for link in links:
            link.ask()
        for link in links:
            link.wait_for_answer(_ANSWER_SECONDS)
        return links


def _metrics_of(link: LinkToWorker) -> Sequence[Metric]:
    return link.report.metrics if link.report else ()


def _add_up(metrics: Iterable[Metric]) -> list[Metric]:
    """Sums the samples that have the same name and labels."""
    sums: dict[str, Metric] = {}
    samples: dict[tuple[str, str, frozenset[tuple[str, str]]], Sample] = {}
    for metric in metrics:
        sums.setdefault(metric.name, Metric(metric.name, metric.documentation, metric.type))
        for sample in metric.samples:
            key = metric.name, sample.name, frozenset(sample.labels.items())
            before = samples[key].value if key in samples else 0
            samples[key] = sample._replace(value=before + sample.value)
    for (name, _, _), sample in samples.items():
        sums[name].samples.append(sample)
    return list(sums.values())
