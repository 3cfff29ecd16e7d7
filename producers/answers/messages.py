"""A question's message and details, with nothing said twice. What is stored stays as it is."""

import json
from typing import Any

from holdover.records import Question

_STOCK_REVIEW = "Tool execution requires approval"


def message_of(question: Question) -> str:
    """Only an exact copy of the arguments is left out, as those are always shown."""
    message, arguments = question.message, question.arguments
    if question.request_type == "interrupt" and arguments:
        return message.removeprefix(json.dumps(arguments, ensure_ascii=False)).strip()
    if question.request_type == "approval":
        # How `HumanInTheLoopMiddleware` describes a call.
        before, copy, after = message.partition(f"\n\nTool: {question.tool}\nArgs: {arguments}")
        if copy:
            return (f"Run {question.tool}?" if before == _STOCK_REVIEW else before) + after
    return message


def details_of(question: Question) -> dict[str, Any]:
    """The arguments, or what an interrupt's payload holds besides its message."""
    if question.request_type != "interrupt":
        return question.arguments
    # A note in brackets may follow the payload's own words.
    said = question.message, question.message.rpartition("\n(")[0] or question.message
    return {name: value for name, value in question.arguments.items() if value not in said}
