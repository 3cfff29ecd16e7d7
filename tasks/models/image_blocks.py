"""Fits a conversation's images to what one request may hold. The oldest are dropped first."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from holdover.tasks.models.images import fitted
from holdover.tasks.models.providers import Limits

Block = dict[str, Any]

_LONGEST_SIDE, _MANY, _LONGEST_SIDE_AMONG_MANY = 8000, 20, 2000
_READABLE = Limits().image_types


def has_images(messages: Sequence[BaseMessage]) -> bool:
    return any(
        _is_image(block)
        for message in messages
        if not isinstance(message.content, str)
        for block in message.content
    )


def with_images_fitted(messages: list[BaseMessage], limits: Limits) -> list[BaseMessage]:
    places = [
        (at, index, block)
        for at, message in enumerate(messages)
        if isinstance(message.content, list) and message.type != "ai"
        for index, block in enumerate(message.content)
        if isinstance(block, dict) and _is_image(block)
    ]
    is_crowded = min(len(places), limits.most_images) > _MANY
    side = _LONGEST_SIDE_AMONG_MANY if is_crowded else _LONGEST_SIDE
    repaired, count, size = list(messages), 0, 0
    for at, index, block in reversed(places):
        if getattr(messages[at], "status", None) == "error":
            new = _note("an error can hold only text")
        elif count >= limits.most_images or size > limits.all_images_base64:
            new = _note("the conversation has more images than the model takes")
        else:
            new, length = _fitted_block(block, limits, side)
            count, size = count + _is_image(new), size + length
            if size > limits.all_images_base64:
                new = _note("the conversation has more images than the model takes")
        if new is not block:
            content = list(repaired[at].content)
            content[index] = new
            repaired[at] = repaired[at].model_copy(update={"content": content})
    return repaired


def _fitted_block(block: Block, limits: Limits, side: int) -> tuple[Block, int]:
    """The block in its own shape, and the length of its data."""
    if (inline := _inline(block)) is None:
        return block, 0
    stated, data = inline
    if (image := fitted(data, limits.image_types, side)) is None:
        # A provider may know a format that Pillow does not, such as HEIC.
        is_broken = not stated or stated in _READABLE
        return (_note("it could not be read"), 0) if is_broken else (block, len(data))
    if image.base64 is None and image.media_type == stated:
        return block, len(data)
    data = image.base64 or data
    return _holding(block, image.media_type, data), len(data)


def _is_image(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in ("image", "image_url")


def _inline(block: Block) -> tuple[str | None, str] | None:
    """The stated type and the data, from LangChain's, OpenAI's or Anthropic's shape."""
    if (url := block.get("image_url")) is not None:
        head, _, data = str(url.get("url") if isinstance(url, dict) else url).partition(";base64,")
        return (head.removeprefix("data:"), data) if head.startswith("data:") and data else None
    source = block["source"] if isinstance(block.get("source"), dict) else block
    held = source.get("base64", source.get("data"))
    stated = source.get("mime_type", source.get("media_type"))
    return (stated, held) if isinstance(held, str) else None


def _holding(block: Block, media_type: str, data: str) -> Block:
    if (url := block.get("image_url")) is not None:
        rest = url if isinstance(url, dict) else {}
        return block | {"image_url": rest | {"url": f"data:{media_type};base64,{data}"}}
    if isinstance(source := block.get("source"), dict):
        return block | {"source": source | {"media_type": media_type, "data": data}}
    return block | {"mime_type": media_type, "base64" if "base64" in block else "data": data}


def _note(why: str) -> Block:
    return {"type": "text", "text": f"[An image is left out here: {why}.]"}
