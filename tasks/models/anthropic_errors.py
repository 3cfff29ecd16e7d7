"""Raises the error that a gateway sends to Anthropic's client under status 200.

That client would take it for a reply with no content, and raise a TypeError without the message.
"""

from typing import Any

from holdover.tasks.internals.langchain import check_anthropic_replies


def install() -> None:
    check_anthropic_replies(_raise_its_error)


def _raise_its_error(reply: Any) -> None:
    if (error := getattr(reply, "error", None)) and not getattr(reply, "content", None):
        raise ValueError(error)  # As OpenAI's client does.
