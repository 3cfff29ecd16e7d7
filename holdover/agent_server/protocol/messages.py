"""A model's chunks as the events of the channel `messages`.

Whole messages are left to `values`, as the client would prefer these poorer copies to those.
"""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.messages.tool import default_tool_parser

Json = dict[str, Any]


class Reply:
    def __init__(self) -> None:
        self._id: str | None = None
        # In order, by type and the model's index.
        self._blocks: dict[tuple[str, Any], Json] = {}

    def events(self, chunk: Json) -> Iterator[Json]:
        is_first = self._id is None
        self._id = self._id or chunk.get("id") or ""
        start = [{"event": "message-start", "role": "ai", "id": self._id}] if is_first else []
        for event in (*start, *self._blocks_in(chunk), *self._finish(chunk)):
            yield event | {"run_id": self._id}  # It tells apart replies within one node.

    def _blocks_in(self, chunk: Json) -> Iterator[Json]:
        for kind, key, text, fields in _pieces(chunk):
            name = "args" if kind == "tool_call_chunk" else kind
            if (kind, key) not in self._blocks:
                empty = {"type": kind, name: "", **fields}
                yield {"event": "content-block-start", "index": len(self._blocks), "content": empty}
                self._blocks[kind, key] = dict(empty)
            self._blocks[kind, key] |= fields | {name: self._blocks[kind, key][name] + text}
            delta = {"type": "tool-call-delta" if name == "args" else f"{kind}-delta", name: text}
            index = list(self._blocks).index((kind, key))
            yield {"event": "content-block-delta", "index": index, "delta": delta}

    def _finish(self, chunk: Json) -> Iterator[Json]:
        if chunk.get("chunk_position") == "last":
            for index, block in enumerate(self._blocks.values()):
                yield {"event": "content-block-finish", "index": index, "content": _finished(block)}
            yield {"event": "message-finish"}


def _pieces(chunk: Json) -> Iterator[tuple[str, Any, str, Json]]:
    """The type, the index, the text and the other fields of each piece of a block."""
    content = chunk["content"]
    is_text = isinstance(content, str) and "additional_kwargs" not in chunk
    blocks: list[Any] = (
        [{"type": "text", "text": content}] if is_text else AIMessageChunk(**chunk).content_blocks
    )
    for block in blocks:
        if (kind := block["type"]) in ("text", "reasoning") and block.get(kind):
            yield kind, block.get("index"), block[kind], {}
    for call in chunk.get("tool_call_chunks", ()):
        named = {key: call[key] for key in ("id", "name") if call.get(key)}
        key = call.get("id") if call.get("index") is None else call["index"]
        yield "tool_call_chunk", key, call.get("args") or "", named


def _finished(block: Json) -> Json:
    if block["type"] != "tool_call_chunk":
        return block
    function = {"name": block.get("name", ""), "arguments": block["args"] or "{}"}
    valid, invalid = default_tool_parser([{"id": block.get("id"), "function": function}])
    return dict([*valid, *invalid][0])
