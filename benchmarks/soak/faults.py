"""The faults, and the order in which a seed deals them."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from redis import Redis

from benchmarks.interrupts import uninterrupted
from benchmarks.soak.jobs import Server
from benchmarks.soak.world import LEASE_SECONDS, World


@dataclass(frozen=True)
class Scene:
    world: World
    # A worker that is running jobs.
    worker: str
    chance: random.Random


def _freeze(scene: Scene, least_leases: float, most_leases: float) -> None:
    seconds = LEASE_SECONDS * scene.chance.uniform(least_leases, most_leases)
    scene.world.fleet.freeze(scene.worker, seconds)


def _kill_replica(scene: Scene, server: Server) -> None:
    replicas = scene.world.servers[server]
    replicas.kill(scene.chance.choice(replicas.ports))


def _cut_servers(scene: Scene) -> None:
    for replicas in scene.world.servers.values():
        replicas.proxy.cut()


def _empty_redis(scene: Scene) -> None:
    with Redis.from_url(scene.world.redis.url) as connection:
        connection.flushall()


def _crash_postgres(scene: Scene) -> None:
    scene.world.postgres.crash()
    time.sleep(scene.chance.uniform(0, LEASE_SECONDS))
    with uninterrupted():
        scene.world.postgres.start()


FAULTS: dict[str, Callable[[Scene], None]] = {
    "worker killed": lambda scene: scene.world.fleet.kill(scene.worker),
    "worker terminated": lambda scene: scene.world.fleet.terminate(scene.worker),
    "worker frozen within its lease": lambda scene: _freeze(scene, 0.1, 0.6),
    "worker frozen past its lease": lambda scene: _freeze(scene, 1.5, 3),
    "plain replica killed": lambda scene: _kill_replica(scene, "plain"),
    "guarded replica killed": lambda scene: _kill_replica(scene, "guarded"),
    "MCP connections cut": _cut_servers,
    "Redis connections cut": lambda scene: scene.world.redis_proxy.cut(),
    "PostgreSQL connections cut": lambda scene: scene.world.postgres_proxy.cut(),
    "Redis emptied": _empty_redis,
    "PostgreSQL crashed": _crash_postgres,
}
_DECK = [*FAULTS, "worker killed"]


def deal(count: int, chance: random.Random) -> list[str]:
    """From shuffled decks, so that even a dozen faults are of every kind."""
    decks = (chance.sample(_DECK, len(_DECK)) for _ in range(count // len(_DECK) + 1))
    return [name for deck in decks for name in deck][:count]
