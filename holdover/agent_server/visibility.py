"""What a caller sees of a thread's state."""

from dataclasses import dataclass
from typing import Any

from holdover import state_access
from holdover.agent_server.access import Access
from holdover.config import Config
from holdover.config.environment import Environment
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state import leaked_secrets
from holdover.tasks.agents.building import Graph


@dataclass(frozen=True)
class View:
    """What one caller may see.

    Nobody sees secrets, and a confined caller sees only what they would of an operation.
    """

    environment: Environment
    # The keys of the state that are shown, unless that is all of them.
    keys: set[str] | None

    @classmethod
    def of(
        cls, tx: Transaction, config: Config, access: Access, thread: Thread, graph: Graph | None
    ) -> "View":
        """Return the caller's view of a thread.

        `graph` is its agent's, from `server.graphs.open`.
        """
        environment = config.environment.also_hiding(leaked_secrets.of_thread(tx, thread.thread))
        if not access.is_confined:
            return cls(environment, None)
        agent = config.agents.get(agent_of(thread) or "")
        shown = (
            agent.output if agent and agent.output is not None else graph and graph.output_channels
        )
        return cls(environment, {"messages", *([shown] if isinstance(shown, str) else shown or ())})

    def values(self, state: Any) -> Any:
        """Return the visible part of a state or an update, which is plain JSON."""
        if self.keys is not None and isinstance(state, dict) and "__end__" not in self.keys:
            state = state_access.for_user(state, self.keys)
        return self.redact(state)

    def redact(self, value: Any) -> Any:
        return self.environment.redact_within(value)


def context_for(
    config: Config, access: Access, agent: str | None, context: dict[str, Any]
) -> dict[str, Any]:
    """Return the visible part of a context.

    A confined caller sees only what they may set, as an operator may have added a token.
    """
    if not access.is_confined:
        return context
    allowed = config.agents[agent].user_context if agent in config.agents else ()
    return {k: v for k, v in context.items() if k in allowed or access.may_set(k, v)}


def agent_of(thread: Thread) -> str | None:
    """Return the agent whose graph reads and edits the thread's state."""
    named = thread.metadata.get("graph_id")
    return thread.agent or (named if isinstance(named, str) else None)
