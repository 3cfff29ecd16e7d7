"""What an operation's user sees of its stream. Operators get its parts whole."""

from typing import Any

from holdover.state_access import for_user, is_system_message

# The rest of a run's metadata may come from the agent's context.
_SHOWN_METADATA = ("langgraph_", "checkpoint_ns", "tags")


def narrow(part: dict[str, Any], keys: set[str]) -> bool:
    """Removes what a user may not see from a stored part. Returns False if nothing is left."""
    if part["type"] == "update":
        # `keys` apply to the root graph. A subgraph's state is private, whatever its keys are.
        part["data"] = None if part["namespace"] else narrowed_update(part["data"], keys)
    elif part["type"] == "token":
        if _is_instruction(part["message"]):
            return False
        if metadata := part.get("metadata"):
            part["metadata"] = {k: v for k, v in metadata.items() if k.startswith(_SHOWN_METADATA)}
    return True


def narrowed_update(data: Any, keys: set[str]) -> Any:
    if isinstance(data, list):  # The node wrote to one key several times.
        return [narrowed_update(each, keys) for each in data if isinstance(each, dict)]
    if not isinstance(data, dict):
        return None
    # `Overwrite` wraps its messages in an object.
    if isinstance(messages := data.get("messages"), dict) and "content" not in messages:
        data["messages"] = messages.get("value", messages.get("__overwrite__", []))
    return for_user(data, keys)


def _is_instruction(message: dict[str, Any]) -> bool:
    return message.get("type") == "SystemMessageChunk" or is_system_message(message)
