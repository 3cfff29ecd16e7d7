"""A question's message and details, with nothing said twice. What is stored stays as it is."""

import json
from typing import Any

from holdover.records import Question

_STOCK_REVIEW = "Tool execution requires approval"


def message_of(question: Question) -> str:
    """The message, without any exact copy of the arguments that are shown beside it."""
    message, arguments = question.message, question.arguments
    if question.request_type == "interrupt" and arguments:
        return message.removeprefix(json.dumps(arguments, ensure_ascii=False)).strip()
    if question.request_type == "approval":
        # This is how `HumanInTheLoopMiddleware` describes a call.
        before, copy, after = message.partition(f"\n\nTool: {question.tool}\nArgs: {arguments}")
        if copy:
            message = (f"Run {question.tool}?" if before == _STOCK_REVIEW else before) + after
        if "accept" in question.actions and question.tool and message in arguments.values():
            message = f"Run {question.tool}?"
        # An Agent Inbox request may have a sentence in place of a tool's name.
        if question.tool and " " in question.tool and message == f"Run {question.tool}?":
            message = question.tool
    return message


def details_of(question: Question) -> dict[str, Any]:
    """The arguments, without those that the message repeats. A call's are never left out."""
    if question.request_type == "approval" and "accept" not in question.actions:
        # Nothing can run, so this is an Agent Inbox request for a reply.
        paragraphs = (question.message, *question.message.split("\n\n"))
        return {name: each for name, each in question.arguments.items() if each not in paragraphs}
    if question.request_type != "interrupt":
        return question.arguments
    # A note in brackets may follow the payload's own words.
    said = question.message, question.message.rpartition("\n(")[0] or question.message
    return {name: value for name, value in question.arguments.items() if value not in said}
