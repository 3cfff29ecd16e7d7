"""A worker's Prometheus metrics. Counters begin at zero, so that their first increase shows."""

from collections.abc import Callable, Iterable
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

from holdover.config import Config
from holdover.ledger.calls.records import IN_DOUBT, Outcome
from holdover.ledger.execution.attempts import Claim
from holdover.ledger.fleet.workers import Identity
from holdover.records import Usage
from holdover.tasks.attempt.metrics import Metrics
from holdover.tasks.calls.target import Target
from holdover.tasks.execution import OUTCOMES

# The number of tool labels is capped, because a server may offer each user different tools.
MOST_TOOLS = 200
_BUCKETS_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
# Local tools have this in place of a server's name.
_NO_SERVER = "(local)"
# The ledger writes these outcomes by itself. No request ends with one.
_NEVER_RETURNED = (Outcome.SET_ASIDE, Outcome.FORGOTTEN)


class PrometheusMetrics(Metrics):
    def __init__(
        self, config: Config, worker: Identity, slots: Callable[[], int], running: Callable[[], int]
    ) -> None:
        # The `_created` series would double the number of series.
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        agents = sorted(worker.agents)
        self._gauge("worker_slots", "Attempts that the worker can run at once.").set_function(slots)
        self._gauge("worker_running", "Attempts that the worker is running.").set_function(running)
        self._attempts = self._counter(
            "attempts", "Attempts that have ended.", agent=agents, outcome=OUTCOMES
        )
        self._workers_lost = self._counter("workers_lost", "Workers that this one found dead.")
        self._takeovers = self._counter("takeovers", "Jobs recovered from dead workers.")
        self._unknown = self._counter(
            "unknown_outcomes",
            "Requests to tools that may or may not have had their effect.",
            agent=agents,
            cause=["server", "worker"],
        )
        self._tool_calls = self._counter(
            "tool_calls",
            "Requests to tools.",
            server=[*config.servers, _NO_SERVER],
            outcome=[*(each for each in Outcome if each not in _NEVER_RETURNED), "error"],
        )
        self._tool_seconds = self._histogram("tool_call", "A tool's latency.", "server", "tool")
        self._tools: set[tuple[str, str]] = set()
        self._model_calls = self._counter(
            "model_calls", "Calls of models.", agent=agents, outcome=["ok", "error", "dropped"]
        )
        self._model_seconds = self._histogram("model_call", "A model's latency.", "agent")
        for agent in agents:
            self._model_seconds.labels(agent)
        self._tokens = self._counter(
            "tokens", "Tokens, as models report them.", agent=agents, type=["input", "output"]
        )

    def attempt_started(self, claim: Claim) -> None:
        # A worker that died or stopped during a request could not count it, so its successor does.
        cut_off = sum(
            each.outcome is None and each.token == claim.lease.token - 1
            for call in claim.calls.values()
            for each in call.rounds
        )
        self._unknown.labels(claim.agent, "worker").inc(cut_off)

    def attempt_ended(self, agent: str, outcome: str) -> None:
        self._attempts.labels(agent, outcome).inc()

    def tool_called(self, agent: str, target: Target, outcome: str, seconds: float) -> None:
        server = target.server or _NO_SERVER
        self._tool_calls.labels(server, outcome).inc()
        if outcome in IN_DOUBT:
            self._unknown.labels(agent, "server").inc()
        if len(self._tools) < MOST_TOOLS:
            self._tools.add((server, target.tool))
        if outcome != Outcome.NOT_RUN:
            tool = target.tool if (server, target.tool) in self._tools else "(other)"
            self._tool_seconds.labels(server, tool).observe(seconds)

    def model_called(self, agent: str, outcome: str, seconds: float, usage: Usage) -> None:
        self._model_calls.labels(agent, outcome).inc()
        if outcome == "ok":
            self._model_seconds.labels(agent).observe(seconds)
        # A counter refuses to go down, and a provider's figures must not fail a job.
        self._tokens.labels(agent, "input").inc(max(usage.input_tokens, 0))
        self._tokens.labels(agent, "output").inc(max(usage.output_tokens, 0))

    def worker_lost(self, jobs: int, *, is_news: bool) -> None:
        self._workers_lost.inc(is_news)
        self._takeovers.inc(jobs)

    def _gauge(self, name: str, about: str) -> Gauge:
        return Gauge(f"holdover_{name}", about, registry=self.registry)

    def _counter(self, name: str, about: str, **labels: Iterable[str]) -> Counter:
        counter = Counter(f"holdover_{name}", about, list(labels), registry=self.registry)
        for values in product(*labels.values()) if labels else ():
            counter.labels(*values)
        return counter

    def _histogram(self, name: str, about: str, *labels: str) -> Histogram:
        name = f"holdover_{name}_duration_seconds"
        return Histogram(name, about, labels, registry=self.registry, buckets=_BUCKETS_SECONDS)
