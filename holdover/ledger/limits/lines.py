"""The limits that hold across workers. Each has a line, in which jobs or calls wait their turn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from holdover.config import Config
from holdover.ledger.sql.transaction import Extension, Transaction


def of_server(server: str) -> str:
    return f"server {server}"


def _of_agent(agent: str) -> str:
    return f"agent {agent}"


USER = "user "


@dataclass(frozen=True)
class Lines:
    """The limits, as one process's config has them."""

    per_user: int | None = None
    # For each agent and server, with None where it has no limit.
    named: Mapping[str, int | None] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config) -> Self:
        agents = {_of_agent(name): each.max_running for name, each in config.agents.items()}
        servers = {of_server(name): each.max_calls for name, each in config.servers.items()}
        return cls(config.max_running_per_user, agents | servers)

    def of_job(self, agent: str, user: str | None) -> list[str]:
        """Return a job's lines.

        The user's comes first, so that no user exceeds their share of the agent's.
        """
        wanted = [_of_agent(agent)] if user is None else [USER + user, _of_agent(agent)]
        return [line for line in wanted if self.limit(line)]

    def limit(self, line: str) -> int | None:
        return self.per_user if line.startswith(USER) else self.named.get(line)

    def knows(self, line: str) -> bool:
        return line.startswith(USER) or line in self.named


@dataclass(frozen=True)
class Limits(Extension):
    """The limits under which one transaction runs, and what it has done to their lines."""

    lines: Lines = field(default_factory=Lines)
    # The lines that may have room for somebody once the transaction has committed.
    changed_lines: set[str] = field(default_factory=set)


def lines_of(tx: Transaction) -> Lines:
    return tx.extension(Limits).lines
