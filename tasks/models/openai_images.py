"""Lets a tool's images reach OpenAI's chat API, which takes images only in a user's message.

A tool cannot know which model will read its result, and a graph may build its models anywhere. So
the request is repaired where LangChain's OpenAI client makes it. The conversation stays as it is.
"""

from itertools import groupby
from typing import Any

from holdover.tasks.internals.langchain import edit_openai_requests

Message = dict[str, Any]


def install() -> None:
    edit_openai_requests(_move_images)


def _move_images(payload: dict[str, Any]) -> None:
    if "messages" in payload:  # The Responses API has `input`, and takes tools' images.
        payload["messages"] = _with_images_moved(payload["messages"])


def _with_images_moved(messages: list[Message]) -> list[Message]:
    """Nothing may come between the results of parallel calls, so images follow the last one."""
    repaired: list[Message] = []
    for role, run in groupby(messages, key=lambda message: message.get("role")):
        moved: list[Message] = []
        for message in run:
            parts = message.get("content") if role == "tool" else None
            if isinstance(parts, list) and (images := list(filter(_is_image, parts))):
                note = _text("[An image, which follows in the next user message.]")
                message = message | {"content": [note if _is_image(p) else p for p in parts]}
                moved += [_text(f"[Returned by the tool call {message['tool_call_id']}:]"), *images]
            repaired.append(message)
        if moved:
            repaired.append({"role": "user", "content": moved})
    return repaired


def _is_image(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "image_url"


def _text(text: str) -> Message:
    return {"type": "text", "text": text}
