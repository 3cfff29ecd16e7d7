"""Responses as they are stored, and those that the server gives in a tool's place."""

from typing import Any

from fastmcp.tools.base import InputRequiredToolResult, RawStructuredToolResult, ToolResult
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, CallToolResult, InputRequiredResult

Stored = dict[str, Any]


def to_stored(response: ToolResult) -> Stored:
    if isinstance(response, InputRequiredToolResult):
        return {"question": _as_json(response.input_required)}
    result = CallToolResult(
        content=response.content,
        structured_content=response.structured_content,
        is_error=response.is_error,
        _meta=response.meta,
    )
    return {"result": _as_json(result), "raw": isinstance(response, RawStructuredToolResult)}


def from_stored(stored: Stored) -> ToolResult:
    if "question" in stored:
        return InputRequiredToolResult(InputRequiredResult.model_validate(stored["question"]))
    result = CallToolResult.model_validate(stored["result"])
    kind = RawStructuredToolResult if stored["raw"] else ToolResult
    return kind(result.content, result.structured_content, result.meta, result.is_error)


def failure(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)


def unknown(tool: str, why: str) -> ToolResult:
    text = f"The outcome of {tool} is unknown: {why}. It may have had its effect."
    return ToolResult(text, meta={"holdover/outcome": "unknown"}, is_error=True)


def refusal(call_id: str) -> MCPError:
    """The message does not say what differs, or a stranger could test guesses at the arguments."""
    message = (
        f"Call ID {call_id} was first used for another tool, other arguments or another caller."
    )
    return MCPError(INVALID_PARAMS, message, {"reason": "call_id_in_use"})


def no_such_tool(name: str) -> MCPError:
    """A protocol error, as FastMCP's error result would look like the outcome of the call.

    An older replica, which still had the tool, may have run that call.
    """
    return MCPError(INVALID_PARAMS, f"Unknown tool: {name!r}")


def unavailable(why: str) -> MCPError:
    """A protocol error, as a model would take a tool's error for the call's result.

    Workers recognise this error by its last sentence, so that sentence must not change.
    """
    message = f"{why}. Send the call again with the same call ID"
    return MCPError(INTERNAL_ERROR, message)


def _as_json(model: CallToolResult | InputRequiredResult) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
