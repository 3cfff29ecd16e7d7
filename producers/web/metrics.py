"""The ledger's gauges. Only the API serves them, so their cost does not grow with the workers."""

from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from holdover.ledger import statistics
from holdover.ledger.limits.lines import Lines
from holdover.ledger.statistics import Statistics, Waiting
from holdover.producers.web.cached_query import CachedQuery
from holdover.producers.web.site import Site
from holdover.records import RequestType, Status

_LEAST_KEPT_SECONDS = 5
_MOST_KEPT_SECONDS = 60


class LedgerMetrics(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site
        self._statistics = CachedQuery(
            lambda: site.database.read(statistics.take), _LEAST_KEPT_SECONDS, _MOST_KEPT_SECONDS
        )

    def collect(self) -> Iterator[GaugeMetricFamily]:
        found = self._statistics.get() if self._site.reaches_ledger.get() else None
        about = "Whether the ledger could be read. If not, its other gauges are left out."
        yield GaugeMetricFamily("holdover_ledger_up", about, int(found is not None))
        if found:
            yield from self._gauges(found)

    def _gauges(self, found: Statistics) -> Iterator[GaugeMetricFamily]:
        config = self._site.config
        agents = sorted({*config.agents, *(agent for agent, _ in found.operations)})
        operations = GaugeMetricFamily(
            "holdover_operations", "Operations in the ledger.", labels=["agent", "status"]
        )
        for key in ((agent, status.value) for agent in agents for status in Status):
            operations.add_metric(key, found.operations.get(key, 0))
        yield operations

        due = dict.fromkeys(agents, Waiting()) | found.due
        counts, ages = _split(due)
        yield _gauge("due_jobs", "Jobs that wait only for a worker.", "agent", counts)
        yield _gauge("oldest_due_job_age_seconds", "The longest wait for a worker.", "agent", ages)

        counts, ages = _split(dict.fromkeys(get_args(RequestType), Waiting()) | found.questions)
        yield _gauge("open_questions", "Questions that wait for an answer.", "type", counts)
        yield _gauge("oldest_question_age_seconds", "The oldest open question's age.", "type", ages)

        limited = [line for line, limit in Lines.of(config).named.items() if limit]
        held = dict.fromkeys([statistics.ANY_USER, *limited], 0) | found.held
        yield _gauge("held_by_limit", "Jobs or calls that a limit holds back.", "limit", held)
        yield GaugeMetricFamily("holdover_workers", "Workers with a live lease.", found.workers)


def _split(waiting: Mapping[str, Waiting]) -> tuple[dict[str, float], dict[str, float]]:
    return (
        {name: each.count for name, each in waiting.items()},
        {name: each.longest_seconds for name, each in waiting.items()},
    )


def _gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"holdover_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
