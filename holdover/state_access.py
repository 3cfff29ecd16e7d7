"""How much of a graph's state an operation's user may see. Operators see all of it."""

from collections.abc import Mapping
from typing import Any

from holdover.config import Config
from holdover.records import Operation


def keys_for_user(config: Config, operation: Operation) -> set[str]:
    """The messages, and what the job's result shows or will show. Other keys may be private."""
    agent = config.agents.get(operation.agent)
    output = operation.result.output if operation.result else None
    shown = output if isinstance(output, Mapping) else ()
    return {"messages", *shown, *((agent and agent.output) or ())}


def for_user(state: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    """`state` is plain JSON, whole or an update. System messages are left out too."""
    shown = {key: value for key, value in state.items() if key in keys}
    if isinstance(messages := shown.get("messages"), list):
        shown["messages"] = [each for each in messages if not is_system_message(each)]
    elif is_system_message(messages):
        del shown["messages"]
    return shown


def is_system_message(message: Any) -> bool:
    if isinstance(message, Mapping):
        message = [message.get("role") or message.get("type")]
    return isinstance(message, list) and message[:1] in (["system"], ["developer"])
