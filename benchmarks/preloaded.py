"""What every fork finds imported, and how a fork becomes a worker."""

import gc
from pathlib import Path

import celery.apps.worker  # noqa: F401
import fastmcp.server.server  # noqa: F401
import sqlalchemy.dialects.postgresql.psycopg  # noqa: F401
import uvicorn  # noqa: F401

import benchmarks.agent  # noqa: F401
import holdover.servers  # noqa: F401
from holdover.config import load_config
from holdover.workers.launch import run_worker

gc.freeze()  # A fork's first collection would otherwise copy every page.


def work(config: Path, name: str, concurrency: int) -> None:
    run_worker(load_config(config), name=name, concurrency=concurrency)
