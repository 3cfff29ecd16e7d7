"""Everything that a soak runs, and so everything that can be broken."""

import secrets
import time
from collections.abc import Callable

from benchmarks.proxy import Proxy
from benchmarks.soak import guarded_log
from benchmarks.soak.fleet import Fleet
from benchmarks.soak.jobs import LEASE_SECONDS, TIMEOUT_SECONDS
from benchmarks.soak.judge import Effect
from benchmarks.soak.plain_log import PlainLog
from benchmarks.soak.replicas import Replicas
from benchmarks.stack import Stack

_WITHOUT_EFFECT = ("look", "nap", "listen", "delegate")


class World:
    def __init__(self, stack: Stack) -> None:
        self.postgres, self.redis = stack.start_services()
        self.postgres_proxy = Proxy(stack, "postgres", [self.postgres.port])
        self.guarded_postgres_proxy = Proxy(stack, "guarded-postgres", [self.postgres.port])
        self.ledger_url = self.postgres.new_database()
        self.silent_servers: set[str] = set()
        # Until then no worker can be expected to write, however recent its heartbeat.
        self.ledger_fails_until = 0.0
        self._later: list[tuple[float, Callable[[], object]]] = []
        self.redis_proxy = Proxy(stack, "redis", [self.redis.port])

        log_path, state_key = stack.folder / "plain.jsonl", secrets.token_hex(32)
        self.plain_log = PlainLog(log_path)
        self._guarded_database = self.postgres.new_database()
        guarded_log.create(self._guarded_database)
        self.servers = {
            "plain": Replicas(
                stack,
                "plain",
                "benchmarks.soak.plain_server:serve",
                log_path,
                state_key,
                on_death=self.plain_log.note_death,
            ),
            "tasks": Replicas(
                stack,
                "tasks",
                "benchmarks.soak.task_server:serve",
                log_path,
                state_key,
                count=1,  # Replicas would have to share their tasks.
                on_death=self.plain_log.note_death,
            ),
            "guarded": Replicas(
                stack,
                "guarded",
                "benchmarks.soak.guarded_server:serve",
                self._through(self.guarded_postgres_proxy, self._guarded_database),
            ),
        }

        shared = {"timeout_seconds": TIMEOUT_SECONDS, "tools": {"refund": {"approval": True}}}
        local = {
            "context": {"log": str(log_path)},
            "local_tools": {
                **{f"local__{name}": {"read_only": True} for name in _WITHOUT_EFFECT},
                "local__refund": {"approval": True},
            },
        }
        self.client = stack.configure(
            {
                "database": self._through(self.postgres_proxy, self.ledger_url),
                "broker": f"redis://127.0.0.1:{self.redis_proxy.port}/0",
                "langgraph_file": stack.langgraph_file(local="benchmarks.soak.local_tools:build"),
                "lease_seconds": LEASE_SECONDS,
                "servers": {
                    "plain": shared | {"url": self.servers["plain"].url},
                    "tasks": shared | {"url": self.servers["tasks"].url},
                    "guarded": shared | {"url": self.servers["guarded"].url, "repeatable": True},
                },
                "agents": {
                    name: {"factory": "benchmarks.agent:build", "servers": [name]}
                    for name in self.servers
                }
                | {"local": local},
            }
        )
        self.key = stack.operator_key()
        self.api = Replicas(stack, "api", "benchmarks.soak.api_server:serve", stack.config)
        self.fleet = Fleet(stack)

    def after(self, seconds: float, end_fault: Callable[[], object]) -> None:
        self._later.append((time.monotonic() + seconds, end_fault))

    @property
    def has_lasting_faults(self) -> bool:
        return bool(self._later)

    def tend(self) -> None:
        for due in [each for each in self._later if each[0] <= time.monotonic()]:
            self._later.remove(due)
            due[1]()
        self.fleet.tend()
        for replicas in (self.api, *self.servers.values()):
            replicas.tend()

    def effects(self) -> list[Effect]:
        return self.plain_log.effects() + guarded_log.effects(self._guarded_database)

    def _through(self, proxy: Proxy, url: str) -> str:
        return url.replace(f":{self.postgres.port}/", f":{proxy.port}/")
