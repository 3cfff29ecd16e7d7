"""Hosts a worker's attempts: claims them, runs them on one event loop, and winds them down."""

import asyncio
import contextlib
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import TYPE_CHECKING, Any

from holdover.agent_server.in_worker.jobs import JobRequests
from holdover.agent_server.in_worker.own_server import OwnServer
from holdover.agent_server.loopback import doors
from holdover.agent_server.loopback.sdk import redirect_clients
from holdover.broker.publisher import Publisher
from holdover.config import Config
from holdover.config.langgraph.storage import ThreadTtl
from holdover.errors import ConfigError, NotFound, Unavailable
from holdover.ledger import queues
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.execution import attempts
from holdover.ledger.fleet import restores, workers
from holdover.ledger.fleet.workers import Identity
from holdover.periodic import PeriodicLoop
from holdover.tasks.agents.building import Agents, load_source
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.fault_points import FaultPoints
from holdover.tasks.attempt.services import Services
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.endings.kinds import HandBack
from holdover.tasks.execution import execute
from holdover.tasks.internals.loaded import check_loaded_libraries
from holdover.tasks.mcp import spans
from holdover.telemetry import tracing
from holdover.telemetry.log import log
from holdover.workers.background_publisher import BackgroundPublisher
from holdover.workers.maintenance.cron_ticker import CronTicker
from holdover.workers.maintenance.heartbeat import Heartbeat
from holdover.workers.maintenance.loop_watchdog import LoopWatchdog
from holdover.workers.maintenance.pruner import Pruner
from holdover.workers.maintenance.run_webhook_sender import RunWebhookSender
from holdover.workers.maintenance.scheduler import Scheduler
from holdover.workers.maintenance.store_expiry import StoreExpiry
from holdover.workers.maintenance.stream_expiry import StreamExpiry
from holdover.workers.maintenance.sweeper import Sweeper
from holdover.workers.maintenance.task_watcher import TaskWatcher
from holdover.workers.maintenance.thread_expiry import ThreadExpiry
from holdover.workers.maintenance.webhook_sender import WebhookSender
from holdover.workers.notifications.sender import notification_senders
from holdover.workers.quarantine import Quarantine
from holdover.workers.roster import Roster
from holdover.workers.slot_lending import Loan
from holdover.workers.slots import Slots

if TYPE_CHECKING:
    from holdover.telemetry.monitoring_port import MonitoringPort
    from holdover.workers.metrics import PrometheusMetrics
    from holdover.workers.processes.link import LinkToSupervisor

_SKIPPED = "skipped: nothing to claim"
# After shutdown_seconds, this long is left for handing the jobs back.
_LAST_WRITES_SECONDS = 3
_WARN_AGAIN_SECONDS = 600
_BLOCKED = "a job is blocking the event loop"


class Host:
    def __init__(
        self,
        config: Config,
        name: str,
        concurrency: int,
        fault_points: FaultPoints | None = None,
        agents: Sequence[str] = (),
    ) -> None:
        """Loads the named agents, or all if none is named. Raises HoldoverError if none loads."""
        self._config = config
        self._log = log.bind(worker=name)
        self._publisher = BackgroundPublisher(Publisher(config))
        database = Database(config, self._publisher.publish)
        schema.require_current(database)
        self._own_server = OwnServer(config)
        if config.langgraph:
            redirect_clients()
        sources = self._load_agents(agents or list(config.agents))
        check_loaded_libraries()
        self.queues = queues.served_by(sources)
        restore_id = database.read(restores.latest_id)
        self._identity = Identity(name, frozenset(sources), concurrency, restore_id=restore_id)
        self._roster = Roster()
        self._slots = Slots(concurrency)
        self._metrics = self._prometheus_metrics() if config.monitoring.port else None
        self._monitoring_port: MonitoringPort | None = None
        self._services = Services(config, database, fault_points or FaultPoints(), self._metrics)
        self._loop = self._services.loop
        self._agents = Agents(config, self._services.servers, sources, self._is_crowded)
        self._quarantine = Quarantine(self._roster)
        self._heartbeat = Heartbeat(self._services, self._identity, self._roster)
        sweeper = Sweeper(
            database,
            self._publisher,
            self._identity,
            self._metrics,
            self._heartbeat.renewing_seconds,
            self._heartbeat.renew_without_lock,
        )
        self._watchdog = LoopWatchdog(self._loop, name, self._rescue_neighbours)
        self._maintenance = [self._watchdog, sweeper, *_configured_loops(database, config, name)]
        if config.langgraph and config.run_webhooks:
            self._maintenance.append(RunWebhookSender(database, config, self._own_server, name))
        if config.servers:
            self._maintenance.append(TaskWatcher(self._services, sources, name))
        self._winding_down = False
        self._warned_at = -math.inf
        self._out_of_time: asyncio.Future[None] = self._loop.create_future()

    def _load_agents(self, names: Sequence[str]) -> dict[str, Any]:
        self._config.require_top_level()
        sources, errors = {}, []
        for name in names:
            try:
                sources[name] = load_source(self._config, name)
            except ConfigError as error:
                errors.append(error)
        if not sources:
            empty = f"{self._config.path} has no agent. Add an [agents.NAME] table."
            raise errors[0] if errors else ConfigError(empty)
        for each in errors:
            self._log.error("this worker leaves an agent's jobs to others", error=str(each))
        return sources

    def _prometheus_metrics(self) -> "PrometheusMetrics":
        # Only a worker with a monitoring port spends memory on this.
        from holdover.workers.metrics import PrometheusMetrics

        return PrometheusMetrics(
            self._config,
            self._identity,
            lambda: self._slots.count,
            lambda: len(self._roster.attempts()),
        )

    def start(self, supervisor: "LinkToSupervisor | None" = None) -> None:
        """Starts the heartbeat and maintenance.

        A supervisor, if any, serves the monitoring port.
        """
        if self._metrics and not supervisor:
            from holdover.telemetry.monitoring_port import MonitoringPort

            settings = self._config.monitoring
            self._monitoring_port = MonitoringPort(settings, self, self._metrics.registry)
        spans.silence()
        # This loads the exporter now, so that it never blocks the event loop.
        tracing.traceparent()
        self._heartbeat.start()
        for loop in self._maintenance:
            loop.start()
        if supervisor:
            supervisor.report_ready(self, self._metrics.registry if self._metrics else None)
        self._log.info(
            "worker ready",
            agents=",".join(sorted(self._identity.agents)),
            concurrency=self._identity.concurrency,
        )

    def why_unhealthy(self) -> str | None:
        return _BLOCKED if self._watchdog.is_unhealthy else None

    def why_not_ready(self) -> str | None:
        if self._winding_down:
            return "shutting down"
        if not self._heartbeat.is_renewing:
            return "the lease cannot be renewed in the ledger"
        if self._heartbeat.are_writes_stuck or self._services.writer.keeps_meeting_silence:
            return "writes to the ledger are stuck"
        return _BLOCKED if self._watchdog.is_blocked else None

    def _is_crowded(self) -> bool:
        return len(self._roster.operation_ids()) > self._slots.count / 2

    def resize(self, concurrency: int) -> None:
        """Changes the number of slots, from any thread.

        If the ledger write fails, nothing changes.
        """
        self._services.database.write(workers.resize, self._identity, concurrency)
        self._loop.call_soon_threadsafe(self._slots.resize, concurrency)
        self._log.info("worker resized", concurrency=concurrency)

    def begin(self, operation_id: str, task_id: str) -> Future[str]:
        """Starts an attempt, from any thread. The future's result says how the attempt ended."""
        return asyncio.run_coroutine_threadsafe(self._in_a_slot(operation_id, task_id), self._loop)

    async def _in_a_slot(self, operation_id: str, task_id: str) -> str:
        # Celery takes a message only for a free slot, but loses count when it reconnects.
        async with self._slots:
            return await self._run(operation_id, task_id)

    async def _run(self, operation_id: str, task_id: str) -> str:
        # A job claimed under a lapsed lease would be taken away at once, and be blamed for a death.
        while steady_seconds() >= self._heartbeat.valid_until and not self._winding_down:
            await asyncio.sleep(0.1)
        await self._quarantine.wait_until_over()
        # A sweep publishes the job again, for a worker whose writes get through.
        if self._winding_down or self._services.writer.keeps_meeting_silence:
            return _SKIPPED
        borrow = partial(self._run, task_id=task_id)
        database, agents = self._services.database, self._identity.agents
        async with Loan(database, agents, self._slots.are_all_taken, borrow) as loan:
            work = asyncio.create_task(self._claim_and_execute(operation_id, task_id, loan))
            ends: list[asyncio.Future[Any]] = [work, self._out_of_time]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        return work.result() if work.done() else "handed back"

    async def _claim_and_execute(self, operation_id: str, task_id: str, loan: Loan) -> str:
        with self._roster.claiming(operation_id) as enrol:
            try:
                claim = await self._services.writer.write(
                    attempts.claim, operation_id, self._identity, task_id
                )
            except NotFound:
                self._warn_of_another_ledger()
                claim = None
            if claim is None:
                return _SKIPPED
            name, valid_until = self._identity.name, self._heartbeat.valid_until
            attempt = Attempt(claim, self._services, name, valid_until)
            enrol(attempt)
            with doors.leading_to(JobRequests(self._own_server, attempt, loan.offer_to).door_for):
                return await self._execute(attempt)

    async def _execute(self, attempt: Attempt) -> str:
        if self._winding_down or self._quarantine.is_active:
            attempt.stop(HandBack())
        elif attempt.claim.is_last_try:
            async with self._quarantine.alone_with(attempt, self._config.shutdown_seconds):
                return await execute(attempt, self._agents)
        return await execute(attempt, self._agents)

    def _warn_of_another_ledger(self) -> None:
        if steady_seconds() - self._warned_at > _WARN_AGAIN_SECONDS:
            self._warned_at = steady_seconds()
            self._log.warning(
                "the broker has messages for operations that this ledger does not hold. If two "
                "ledgers share the broker, each delays the other's jobs: give each a `namespace`",
                namespace=self._config.namespace,
            )

    @property
    def longest_wind_down_seconds(self) -> float:
        return self._config.shutdown_seconds + _LAST_WRITES_SECONDS

    def wind_down(self) -> None:
        """Claim no more, drop model calls, and give tool calls in flight time to finish."""
        if not self._winding_down:
            self._winding_down = True
            asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop)

    async def _wind_down(self) -> None:
        self._log.info("worker stopping", running=len(self._roster.attempts()))
        for attempt in self._roster.attempts():
            attempt.stop(HandBack())
        # The loop's timers stop while a job blocks it, but a supervisor's deadline does not.
        deadline = steady_seconds() + self._config.shutdown_seconds
        while (seconds := deadline - steady_seconds()) > 0:
            await asyncio.sleep(min(seconds, 0.1))
        write = self._services.writer.write
        handing_back = [write(attempts.hand_back, each.lease) for each in self._roster.attempts()]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WRITES_SECONDS):
                await asyncio.gather(*handing_back, return_exceptions=True)
        self._out_of_time.set_result(None)

    def _rescue_neighbours(self) -> None:
        """Hands back the other jobs when one has blocked the loop, so only that job is blamed."""
        self._heartbeat.stop()
        culprit, writes = self._watchdog.culprit, list[Future[Any]]()
        for attempt in self._roster.attempts():
            attempt.valid_until = 0
            writes += attempt.record_results_in_hand()
            if culprit not in (None, attempt.lease.operation_id):
                writes.append(self._services.writer.submit(attempts.hand_back, attempt.lease))
        wait(writes, _LAST_WRITES_SECONDS)

    def close(self) -> None:
        for loop in self._maintenance:
            loop.stop()
        self._heartbeat.stop()
        if self._watchdog.culprit:
            self._rescue_neighbours()
        with contextlib.suppress(Unavailable):
            self._services.database.write(workers.stop, self._identity)
        self._own_server.close()
        self._services.close()
        self._heartbeat.close()
        self._publisher.close()
        tracing.flush()
        if self._monitoring_port:
            self._monitoring_port.close()
        self._log.info("worker stopped")


def _configured_loops(database: Database, config: Config, worker: str) -> Iterator[PeriodicLoop]:
    yield StoreExpiry(database, worker)
    yield StreamExpiry(database, worker)
    if config.schedules:
        yield Scheduler(database, config.schedules, worker)
    if config.langgraph:
        yield CronTicker(database, worker)
        yield ThreadExpiry(database, config.langgraph.checkpointer.ttl or ThreadTtl(), worker)
    if config.retention_days is not None:
        yield Pruner(database, config, worker)
    for webhook in config.webhooks:
        yield WebhookSender(database, config, webhook, worker)
    yield from notification_senders(database, config, worker)
