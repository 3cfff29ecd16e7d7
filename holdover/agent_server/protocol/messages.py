"""A model's chunks as the events of the channel `messages`.

Whole messages are left to `values`, as the client would prefer these poorer copies to those.
"""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.messages.tool import default_tool_parser

Json = dict[str, Any]


class Reply:
    def __init__(self, message_id: str, node: str) -> None:
        self.message_id, self.node = message_id, node
        self.has_ended = self._has_begun = False
        # In order, by type and the model's index.
        self._blocks: dict[tuple[str, Any], Json] = {}

    def events(self, chunk: Json) -> Iterator[Json]:
        if self.has_ended:
            return
        if not self._has_begun:
            self._has_begun = True
            yield {"event": "message-start", "role": "ai", "id": self.message_id}
        yield from self._blocks_in(chunk)
        if chunk.get("chunk_position") == "last":
            self.has_ended = True
            for index, block in enumerate(self._blocks.values()):
                yield {"event": "content-block-finish", "index": index, "content": _finished(block)}
            yield {"event": "message-finish"}

    def _blocks_in(self, chunk: Json) -> Iterator[Json]:
        for kind, key, text, fields in _pieces(chunk):
            name = "args" if kind == "tool_call_chunk" else kind
            if (kind, key) not in self._blocks:
                empty = {"type": kind, name: "", **fields}
                yield {"event": "content-block-start", "index": len(self._blocks), "content": empty}
                self._blocks[kind, key] = dict(empty)
            self._blocks[kind, key] |= fields | {name: self._blocks[kind, key][name] + text}
            event = {"event": "content-block-delta", "index": list(self._blocks).index((kind, key))}
            if name == "args":  # The client does not know the protocol's `tool-call-delta` yet.
                yield event | {"content": {"type": kind, name: text}}
            else:
                yield event | {"delta": {"type": f"{kind}-delta", name: text}}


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
