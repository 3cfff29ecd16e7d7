"""Simulated workers: real sweepers, heartbeats and life locks, driven from one thread."""

import contextlib
from typing import Self, cast

from holdover.ledger.connection.database import Database
from holdover.ledger.execution.sweeps import LostWorker
from holdover.ledger.fleet import workers
from holdover.ledger.fleet.life_locks import life_lock
from holdover.ledger.sql import tables
from holdover.workers.background_publisher import BackgroundPublisher
from holdover.workers.maintenance.sweeper import Sweeper
from tests.ledger.driver import LEASE_SECONDS, Driver, database_at

HEARTBEAT_SECONDS = 5


class Broker:
    """Stands in for a broker that has `queued` new jobs."""

    def __init__(self, queued: int = 0) -> None:
        self.queued = queued

    def length(self, queue: str) -> int:
        return self.queued if queue == "run" else 0

    def report_lost(self, worker: LostWorker) -> None:
        pass


def sweeper_of(database: Database, identity: workers.Identity, broker: Broker) -> Sweeper:
    return Sweeper(database, cast(BackgroundPublisher, broker), identity)


class Fleet:
    """Each lock has a connection of its own. All else shares the ledger's one."""

    def __init__(self, ledger: Driver, size: int) -> None:
        self._database: Database = ledger.database
        self._cleanup = contextlib.ExitStack()
        made = (workers.Identity(f"w{n}", frozenset(["clerk"]), 100) for n in range(size))
        self.identities = sorted(made, key=lambda each: each.worker_id)
        self.locks = []
        for identity in self.identities:
            own = database_at(ledger.url, ledger.folder)
            self._cleanup.callback(own.close)
            lock = life_lock(own, identity.worker_id)
            self._cleanup.callback(lock.release)
            self.locks.append(lock)
        self.beat()
        self.sweepers = [sweeper_of(self._database, each, Broker()) for each in self.identities]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        self._database.write(lambda tx: tx.execute(tables.workers.delete()))

    def beat(self) -> None:
        for identity, lock in zip(self.identities, self.locks, strict=True):
            self._database.write(workers.beat, identity, LEASE_SECONDS, lock.hold())

    def live_one_heartbeat(self) -> None:
        """All that the workers do in HEARTBEAT_SECONDS, without the pauses."""
        self.beat()
        for _ in range(HEARTBEAT_SECONDS):
            for sweeper in self.sweepers:
                sweeper.recover_lost_workers()
                sweeper.sweep()
