"""The Celery app of a worker, and the points at which it starts and stops the host."""

import gc
import logging
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from celery import Celery, signals
from celery.concurrency import get_implementation
from celery.exceptions import SecurityWarning

from holdover.broker.addresses import Kind
from holdover.broker.settings import celery_app, celery_queue
from holdover.config import Config
from holdover.errors import ConfigError, HoldoverError
from holdover.tasks.attempt.fault_points import FaultPoints
from holdover.tasks.celery_tasks import register_tasks
from holdover.telemetry.log_format import configure_logs
from holdover.workers.celery.celery_private import decline_shared_tasks
from holdover.workers.celery.pool import AttemptPool
from holdover.workers.celery.rabbitmq_consumer import RabbitMqConsumer
from holdover.workers.celery.remote_control import register_commands
from holdover.workers.host import Host
from holdover.workers.names import ledger_name

if TYPE_CHECKING:
    from holdover.workers.processes.link import LinkToSupervisor

DEFAULT_CONCURRENCY = 100


def worker_app(
    config: Config,
    fault_points: FaultPoints | None = None,
    agents: Sequence[str] = (),
    supervisor: "LinkToSupervisor | None" = None,
) -> Celery:
    app = celery_app(config)
    app.conf.update(
        worker_pool="holdover.workers.celery.pool:AttemptPool",
        worker_concurrency=app.conf.worker_concurrency or DEFAULT_CONCURRENCY,
        # Together these two make a worker take a message only when it has a slot free. On
        # RabbitMQ that takes a RabbitMqConsumer.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_redirect_stdouts=False,
        worker_disable_rate_limits=True,
    )
    # Celery warns root of pickled messages, which this app does not accept.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    hooks = _Hooks(config, fault_points, agents, supervisor)
    decline_shared_tasks(app)
    register_tasks(app)
    # With a receiver for this signal, Celery leaves logging alone.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.celeryd_after_setup.connect(_hush_notice, weak=False)
    signals.worker_init.connect(hooks.start, weak=False)
    signals.worker_shutting_down.connect(hooks.wind_down, weak=False)
    signals.worker_shutdown.connect(hooks.exit, weak=False)
    return app


def _hush_notice(**_: Any) -> None:
    """Silences Celery's notice, at each lost connection, about a setting that `worker_app` sets."""
    warnings.filterwarnings("ignore", r"(?s).*worker_cancel_long_running_tasks_on_connection_loss")


class _Hooks:
    host: Host

    def __init__(
        self,
        config: Config,
        fault_points: FaultPoints | None,
        agents: Sequence[str],
        supervisor: "LinkToSupervisor | None",
    ) -> None:
        self._config = config
        self._fault_points = fault_points
        self._agents = agents
        self._supervisor = supervisor
        self._exiting = threading.Lock()

    def start(self, sender: Any, **_: Any) -> None:
        configure_logs(self._config, debug=sender.loglevel == logging.DEBUG, file=sender.logfile)
        try:
            if get_implementation(sender.pool_cls) is not AttemptPool:
                raise ConfigError("Holdover's workers have a pool of their own. Leave --pool out.")
            name = ledger_name(sender.hostname)
            self.host = Host(
                self._config, name, sender.concurrency, self._fault_points, self._agents
            )
            self.host.start(self._supervisor)
        except HoldoverError as error:
            sys.exit(str(error))  # Celery would log any other exception, and carry on.
        register_commands()
        sender.app.attempt_host = self.host  # The pool finds it there.
        for queue in self.host.queues:
            sender.app.amqp.queues.select_add(celery_queue(self._config, queue))
        if sender.app.address.kind is Kind.RABBITMQ:
            sender.app.amqp.Consumer = partial(RabbitMqConsumer, sender)
        gc.freeze()  # The libraries' objects are never freed, and would slow every collection.
        # Most of what a step makes is freed by the next, so frequent collections find nothing.
        # But a job may leave cycles that only a full one finds, so those must keep coming.
        gc.set_threshold(20_000, 2, 2)

    def wind_down(self, **_: Any) -> None:
        self.host.wind_down()
        # The timer exits even if Celery's own thread hangs on a broker that does not answer.
        threading.Timer(self.host.longest_wind_down_seconds + 1, self.exit).start()

    def exit(self, **_: Any) -> None:
        self._exiting.acquire()
        self.host.close()
        logging.shutdown()
        sys.stdout.flush()
        os._exit(0)  # Python would wait for the threads of sync nodes that were dropped.
