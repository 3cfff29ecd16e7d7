"""Starts a worker, as `holdover worker` does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from holdover.config import Config
from holdover.tasks.attempt.fault_points import FaultPoints
from holdover.workers.celery.app import worker_app
from holdover.workers.names import default_name, node_name

if TYPE_CHECKING:
    from holdover.workers.processes.link import LinkToSupervisor


def run_worker(
    config: Config,
    *,
    name: str | None = None,
    concurrency: int | None = None,
    agents: Sequence[str] = (),
    fault_points: FaultPoints | None = None,
    supervisor: "LinkToSupervisor | None" = None,
) -> None:
    worker = worker_app(config, fault_points, agents, supervisor).Worker(
        hostname=node_name(name or default_name()),
        concurrency=concurrency,
        quiet=True,
        # These serve features of Celery that Holdover does not use, and cost start-up time.
        without_mingle=True,
        without_gossip=True,
    )
    worker.start()
