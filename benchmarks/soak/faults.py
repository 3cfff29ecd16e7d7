"""The faults, and the order in which a seed deals them."""

import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import psycopg
from redis import Redis

from benchmarks.interrupts import uninterrupted
from benchmarks.soak.jobs import LEASE_SECONDS
from benchmarks.soak.replicas import Replicas
from benchmarks.soak.world import World
from holdover import Status, Unavailable


@dataclass(frozen=True)
class Scene:
    world: World
    # A worker that is running jobs.
    worker: str
    chance: random.Random


def _freeze(scene: Scene, least_leases: float, most_leases: float) -> None:
    seconds = LEASE_SECONDS * scene.chance.uniform(least_leases, most_leases)
    scene.world.fleet.freeze(scene.worker, seconds)


def _kill_replica(scene: Scene, replicas: Replicas) -> None:
    replicas.kill(scene.chance.choice(replicas.ports))


def _cut_servers(scene: Scene) -> None:
    for name, replicas in scene.world.servers.items():
        if name not in scene.world.silent_servers:
            replicas.proxy.cut()


def _silence_server(scene: Scene) -> None:
    world, name = scene.world, scene.chance.choice(list(scene.world.servers))

    def repair() -> None:
        world.servers[name].proxy.cut()
        world.silent_servers.discard(name)

    world.silent_servers.add(name)
    world.servers[name].proxy.silence_all()
    world.after(LEASE_SECONDS * scene.chance.uniform(3, 5), repair)


def _cut_postgres(scene: Scene) -> None:
    scene.world.postgres_proxy.cut()
    scene.world.guarded_postgres_proxy.cut()


def _silence_postgres(scene: Scene) -> None:
    # A worker takes a lease's time to tell a silent connection from a slow one.
    scene.world.ledger_fails_until = time.monotonic() + LEASE_SECONDS
    scene.world.postgres_proxy.silence_some()


def _take_no_writes(scene: Scene) -> None:
    """As in a failover. Sessions that begin meanwhile stay read-only afterwards."""
    ledger = scene.world.ledger_url.rpartition("/")[2]
    with psycopg.connect(scene.world.postgres.url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {ledger} SET default_transaction_read_only = on")
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [ledger]
        )
        seconds = LEASE_SECONDS * scene.chance.uniform(0.5, 3)
        scene.world.ledger_fails_until = time.monotonic() + seconds
        time.sleep(seconds)
        admin.execute(f"ALTER DATABASE {ledger} RESET default_transaction_read_only")


def _leave_submit_uncommitted(scene: Scene) -> bool:
    """Leaves a submit open on a running job's thread, and rolls it back in the end."""
    world = scene.world
    with contextlib.suppress(Unavailable, psycopg.OperationalError):
        for job in world.client.list(status=Status.RUNNING):
            if job.thread:
                application = psycopg.connect(world.ledger_url)
                world.after(LEASE_SECONDS * scene.chance.uniform(3, 5), application.close)
                world.client.submit(job.agent, "[]", thread=job.thread, connection=application)
                return True
    return False


def _empty_redis(scene: Scene) -> None:
    with Redis.from_url(scene.world.redis.url) as connection:
        connection.flushall()


def _crash_postgres(scene: Scene) -> None:
    scene.world.postgres.crash()
    time.sleep(scene.chance.uniform(0, LEASE_SECONDS))
    with uninterrupted():
        scene.world.postgres.start()


# A fault that returns False has found nothing to hit, and is tried again.
FAULTS: dict[str, Callable[[Scene], bool | None]] = {
    "worker killed": lambda scene: scene.world.fleet.kill(scene.worker),
    "worker terminated": lambda scene: scene.world.fleet.terminate(scene.worker),
    "worker frozen within its lease": lambda scene: _freeze(scene, 0.1, 0.6),
    "worker frozen past its lease": lambda scene: _freeze(scene, 1.5, 3),
    "plain replica killed": lambda scene: _kill_replica(scene, scene.world.servers["plain"]),
    "guarded replica killed": lambda scene: _kill_replica(scene, scene.world.servers["guarded"]),
    "task server killed": lambda scene: _kill_replica(scene, scene.world.servers["tasks"]),
    "API replica killed": lambda scene: _kill_replica(scene, scene.world.api),
    "MCP connections cut": _cut_servers,
    "Redis connections cut": lambda scene: scene.world.redis_proxy.cut(),
    "PostgreSQL connections cut": _cut_postgres,
    "PostgreSQL connections silent": _silence_postgres,
    "PostgreSQL read-only": _take_no_writes,
    "submit left uncommitted": _leave_submit_uncommitted,
    "MCP server silent": _silence_server,
    "Redis emptied": _empty_redis,
    "PostgreSQL crashed": _crash_postgres,
}
_DECK = [*FAULTS, "worker killed"]


def deal(count: int, chance: random.Random) -> list[str]:
    """Deals faults from shuffled decks, so that a short soak has faults of every kind."""
    decks = (chance.sample(_DECK, len(_DECK)) for _ in range(count // len(_DECK) + 1))
    return [name for deck in decks for name in deck][:count]
