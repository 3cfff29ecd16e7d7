"""Turns a recorded result into the content of a tool message."""

import json
import re
from typing import Any

Block = dict[str, Any]

# Every provider that takes images takes these. For other media the model gets a description.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Anthropic refuses a longer image, and then every later request of the conversation.
_LONGEST_IMAGE_BASE64 = 5 * 2**20
_SURROGATE = re.compile("[\ud800-\udfff]")


def to_content(result: dict[str, Any]) -> str | list[str | Block]:
    """The content of the tool message: plain text, or blocks if the result has images."""
    blocks = _blocks(result)
    return to_text(result) if all(block["type"] == "text" for block in blocks) else [*blocks]


def to_text(result: dict[str, Any]) -> str:
    return "\n".join(block["text"] for block in _blocks(result) if block["type"] == "text")


def to_artifact(result: dict[str, Any]) -> dict[str, Any] | None:
    """The structured content and media that the graph's code can use, and the model cannot."""
    artifact = {}
    if (structured := result.get("structuredContent")) is not None:
        artifact["structured_content"] = structured
    if media := [each for each in result.get("content", []) if _is_only_described(each)]:
        artifact["media"] = media
    return artifact or None


def _is_only_described(content: Block) -> bool:
    has_bytes = content.get("resource", content).keys() & {"data", "blob"}
    return bool(has_bytes) and _block(content)["type"] == "text"


def _blocks(result: dict[str, Any]) -> list[Block]:
    blocks = [_block(each) for each in result.get("content", [])]
    blocks = [block for block in blocks if block.get("text") != ""]  # Providers refuse these.
    has_text = any(each.get("text") for each in result.get("content", []))
    if not has_text and (structured := result.get("structuredContent")) is not None:
        blocks.append(_text(json.dumps(structured, ensure_ascii=False)))
    return blocks


def _block(content: Block) -> Block:
    content = content.get("resource", content)
    media_type = content.get("mimeType") or "unknown type"
    if "text" in content:
        return _text(content["text"])
    if (data := content.get("data", content.get("blob"))) is None:
        about = " ".join(filter(None, [content.get("name"), content.get("description")]))
        return _text(f"[A link to {content.get('uri')} ({media_type}): {about}]")
    if media_type in _IMAGE_TYPES and 0 < len(data) <= _LONGEST_IMAGE_BASE64:
        return {"type": "image", "base64": data, "mime_type": media_type}
    source = f" from {content['uri']}" if "uri" in content else ""
    return _text(f"[The tool returned {len(data) * 3 // 4:,} bytes of {media_type}{source}.]")


def _text(text: str) -> Block:
    """A text block. Lone surrogates are replaced, as providers' clients cannot encode them."""
    return {"type": "text", "text": _SURROGATE.sub("\ufffd", text)}
