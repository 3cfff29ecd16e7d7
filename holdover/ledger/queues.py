"""The names of the queues, without the namespace."""

from collections.abc import Iterable
from urllib.parse import quote

RUN, RESUME = SHARED = ("run", "resume")


def of_agent(agent: str, shared: str) -> str:
    """Return the queue to which a worker that lacks the agent passes its jobs on."""
    return f"for:{quote(agent, safe='')}.{shared}"


def served_by(agents: Iterable[str]) -> list[str]:
    return [*SHARED, *(of_agent(agent, shared) for agent in sorted(agents) for shared in SHARED)]


def kind(queue: str) -> str:
    """Return whether a queue is of the kind RUN or RESUME."""
    return queue.rpartition(".")[2]
