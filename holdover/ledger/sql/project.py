"""What the ledger needs to know of the config, for the Agent Server's API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from holdover.config import Config
from holdover.ledger.sql.transaction import Extension

PruneStrategy = Literal["delete", "keep_latest"]


@dataclass(frozen=True)
class Ttl:
    minutes: float
    strategy: PruneStrategy


@dataclass(frozen=True)
class Project(Extension):
    # Each agent's name, with its description if `langgraph.json` has one.
    graphs: Mapping[str, str | None] = field(default_factory=dict)
    # The default time to live of new threads.
    thread_ttl: Ttl | None = None

    @classmethod
    def of(cls, config: Config) -> "Project":
        if (project := config.langgraph) is None:
            return cls()
        described = {name: graph.description for name, graph in project.graphs.items()}
        ttl = project.checkpointer.ttl
        return cls(
            {name: described.get(name) for name in config.agents},
            Ttl(ttl.default_ttl, ttl.strategy) if ttl and ttl.default_ttl else None,
        )
