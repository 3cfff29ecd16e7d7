"""How much of a graph's state an operation's user may see. Operators see all of it."""

from collections.abc import Mapping
from typing import Any

from holdover.config import Config
from holdover.records import Operation


def keys_for_user(config: Config, operation: Operation) -> set[str]:
    """Returns `messages` and the keys that the job's result shows. Other keys may be private."""
    agent = config.agents.get(operation.agent)
    output = operation.result.output if operation.result else None
    shown = output if isinstance(output, Mapping) else ()
    return {"messages", *shown, *((agent and agent.output) or ())}


def for_user(state: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    """Keeps only `keys` of a state or an update in plain JSON, and drops system messages."""
    shown = {key: value for key, value in state.items() if key in keys}
    # Only under `messages` can a list such as ["system", "..."] be a message.
    if isinstance(messages := shown.get("messages"), list):
        shown["messages"] = (
            [] if is_system_message(messages) else [m for m in messages if not is_system_message(m)]
        )
    return dict(_without_system_messages(shown))


def _without_system_messages(value: Any) -> Any:
    def is_hidden(each: Any) -> bool:
        return isinstance(each, Mapping) and "content" in each and is_system_message(each)

    if isinstance(value, Mapping):
        return {k: _without_system_messages(v) for k, v in value.items() if not is_hidden(v)}
    if isinstance(value, list):
        return [_without_system_messages(each) for each in value if not is_hidden(each)]
    return value


def is_system_message(message: Any) -> bool:
    if isinstance(message, Mapping):
        message = [message.get("role") or message.get("type")]
    return isinstance(message, list) and message[:1] in (["system"], ["developer"])
