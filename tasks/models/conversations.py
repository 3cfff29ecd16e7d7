"""Repairs what a provider would refuse in a conversation. Stored messages stay as they are."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from holdover.tasks.endings.useless_replies import told_of_broken_calls
from holdover.tasks.models.image_blocks import has_images, with_images_fitted
from holdover.tasks.models.providers import Limits


def repaired(messages: Sequence[BaseMessage], limits: Limits) -> list[BaseMessage]:
    result: list[BaseMessage] = []
    for at, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            result.append(_with_text(message))
        elif not isinstance(message, AIMessage):
            result.append(message)
        elif message.invalid_tool_calls:
            result += _with_calls_closed(message, messages[at + 1 :])
        elif at + 1 < len(messages) and _is_empty(message):
            result.append(message.model_copy(update={"content": "[No reply.]"}))
        else:
            result.append(message)
    return with_images_fitted(result, limits) if has_images(result) else result


def _with_text(message: ToolMessage) -> ToolMessage:
    content, is_error = message.content, message.status == "error"
    if isinstance(content, list):
        content = [block for block in content if not _is_blank(block)]
        if content and len(content) == len(message.content):
            return message
    elif not _is_blank(content) or not (content or is_error):
        return message
    else:
        content = ""
    instead = "The tool failed, and gave no reason." if is_error else "[No output.]"
    return message.model_copy(update={"content": content or instead})


def _with_calls_closed(message: AIMessage, later: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Gives each unparsable call empty arguments and a result, as providers check past calls."""
    answered = set()
    for each in later:
        if not isinstance(each, ToolMessage):
            break
        answered.add(each.tool_call_id)
    emptied = [
        {"type": "tool_call", "id": call["id"], "name": call["name"] or "unnamed", "args": {}}
        for call in message.invalid_tool_calls
        if call["id"]
    ]
    content = message.content
    if isinstance(content, list):
        content = [block for block in content if _type_of(block) != "invalid_tool_call"]
    calls = [*message.tool_calls, *emptied]
    extras = {key: each for key, each in message.additional_kwargs.items() if key != "tool_calls"}
    update = {
        "content": content or ("" if calls else "[No reply.]"),
        "tool_calls": calls,
        "invalid_tool_calls": [],
        "additional_kwargs": extras,
    }
    results = [each for each in told_of_broken_calls(message) if each.tool_call_id not in answered]
    return [message.model_copy(update=update), *results]


def _is_empty(message: AIMessage) -> bool:
    if message.tool_calls or message.additional_kwargs.keys() & {"function_call", "audio"}:
        return False
    content = message.content
    return _is_blank(content) if isinstance(content, str) else all(map(_is_blank, content))


def _is_blank(block: Any) -> bool:
    text = block.get("text") if _type_of(block) == "text" else block
    return isinstance(text, str) and (not text or text.isspace())


def _type_of(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None
