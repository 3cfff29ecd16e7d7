"""Starts a worker, as `holdover worker` does."""

import os
from collections.abc import Sequence

from holdover.config import Config
from holdover.tasks.attempt.fault_points import FaultPoints
from holdover.workers.celery.app import worker_app
from holdover.workers.names import node_name


def run_worker(
    config: Config,
    *,
    name: str | None = None,
    concurrency: int | None = None,
    agents: Sequence[str] = (),
    fault_points: FaultPoints | None = None,
) -> None:
    name = name or f"worker-{os.getpid()}"
    worker = worker_app(config, fault_points, agents).Worker(
        hostname=node_name(name),
        concurrency=concurrency,
        quiet=True,
        # These serve features of Celery that Holdover does not use, and cost start-up time.
        without_mingle=True,
        without_gossip=True,
    )
    worker.start()
