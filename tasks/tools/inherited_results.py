"""A local tool's result in a fork, where the conversation around the call may be another."""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command, Send

from holdover.ledger.calls.records import ANSWERS_TOOL_CALL, CallRecord
from holdover.tasks.internals.langchain import Invocation
from holdover.tasks.internals.langgraph import state_in
from holdover.tasks.replay.fingerprints import fingerprint
from holdover.tasks.tools import local_results
from holdover.tasks.tools.known_tools import depends_on_state
from holdover.tasks.tools.local_results import Result

_STATE_BEFORE = "state_before"


def state_before(value: Any, invocation: Invocation) -> Result:
    """Fingerprints of the state that the tool's `Command` replaces, and may have built on."""
    update = value.update if isinstance(value, Command) else None
    if not (isinstance(update, Mapping) and invocation.may_read_state):
        return {}
    keys = [key for key in update if isinstance(key, str) and key != "messages"]
    return {_STATE_BEFORE: _fingerprints(invocation, keys)} if keys else {}


def can_inherit(earlier: CallRecord, invocation: Invocation) -> bool:
    """Whether a fork may reuse the earlier call.

    It may not if the result came from the old branch's state, or if the tool stopped halfway.
    """
    if (result := earlier.result) is None:
        return earlier.is_unknown
    try:
        parts = list(_parts(local_results.objects_in(result)))
    except Exception:  # Today's code no longer has one of its classes.
        return False
    steers = "writes" in result or any(isinstance(part, Command) for part in parts)
    if earlier.safety.read_only:
        uses_state = invocation.may_read_state or depends_on_state(
            invocation.tool, invocation.arguments
        )
        return not (steers or uses_state or "is_partial" in result)
    before = result.get(_STATE_BEFORE, {})
    holds_conversation = steers and any(isinstance(p, AIMessage) and p.tool_calls for p in parts)
    return not holds_conversation and before == _fingerprints(invocation, list(before))


def _fingerprints(invocation: Invocation, keys: list[str]) -> dict[str, str]:
    try:
        state = state_in(invocation.inner_config, keys)
        return {key: fingerprint(state.get(key)) for key in keys}
    except Exception:  # The effect has happened, and must be recorded. Nothing will equal this.
        return dict.fromkeys(keys, secrets.token_hex(8))


def readdress(value: Any, result: Result, tool_call_id: str | None) -> None:
    """Makes the tool messages in `value`, which came from `result`, answer the fork's tool call."""
    if (old := result.get(ANSWERS_TOOL_CALL)) and tool_call_id:
        for part in _parts(value):
            if isinstance(part, ToolMessage) and part.tool_call_id == old:
                part.tool_call_id = tool_call_id
            elif isinstance(part, dict) and part.get("tool_call_id") == old:
                part["tool_call_id"] = tool_call_id


def _parts(value: Any) -> Iterator[Any]:
    yield value
    inner: Any = ()
    if isinstance(value, Command):
        inner = value.update, value.goto
    elif isinstance(value, Send):
        inner = [value.arg]
    elif isinstance(value, BaseException):
        inner = value.args
    elif isinstance(value, Mapping):
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value
    for each in inner:
        yield from _parts(each)
