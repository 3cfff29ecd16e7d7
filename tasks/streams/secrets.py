"""Keeps the values of `${...}` out of a stream, also where one is split across chunks."""

import json
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

Chunk = dict[str, Any]

# The fields of a message whose texts LangChain joins from chunk to chunk, and the keys within
# them that name a thing and so always come whole.
_JOINED = ("content", "tool_call_chunks", "additional_kwargs")
_NAMING = {"type", "id", "call_id", "name", "index", "role", "status"}


class Secrets:
    def __init__(self, forms: Mapping[str, str]) -> None:
        """`forms` maps each way of writing a secret to what is shown in its place."""
        self._forms = dict(forms)
        for form, shown in forms.items():  # A tool call's arguments are streamed as JSON text.
            for only_ascii in (True, False):
                self._forms.setdefault(json.dumps(form, ensure_ascii=only_ascii)[1:-1], shown)
        longest_first = sorted(self._forms, key=len, reverse=True)
        self._longest = len(longest_first[0]) if forms else 0
        self._whole = re.compile("|".join(map(re.escape, longest_first)))
        self._first = re.compile("|".join({re.escape(form[0]) for form in self._forms}))

    def __bool__(self) -> bool:
        return bool(self._forms)

    def redact(self, value: Any) -> Any:
        """Return plain JSON with each secret replaced."""
        if not self._forms:
            return value
        if isinstance(value, str):
            return self._whole.sub(lambda found: self._forms[found[0]], value)
        if isinstance(value, dict):
            # A model's `logprobs` spell its text out, token by token.
            return {self.redact(k): self.redact(v) for k, v in value.items() if k != "logprobs"}
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        return self._forms.get(str(value), value)

    def redact_json(self, text: str) -> str:
        if self._forms and (self._whole.search(text) or '"logprobs"' in text):
            return json.dumps(self.redact(json.loads(text)))
        return text

    def undecided_from(self, text: str) -> int:
        """Return where a suffix of `text` begins that more text could turn into a secret."""
        for first in self._first.finditer(text, max(0, len(text) - self._longest + 1)):
            end = text[first.start() :]
            if any(len(form) > len(end) and form.startswith(end) for form in self._forms):
                whole = self._whole.finditer(text)
                return min(
                    [first.start(), *(each.start() for each in whole if each.end() > first.start())]
                )
        return len(text)


class ChunkFilter:
    """Redacts the chunks of one reply.

    It holds back each text's end until that is known to be no part of a secret.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        # By field: the text, and what makes a chunk of it.
        self._held: dict[Hashable, tuple[str, Callable[[Any], Any]]] = {}

    def passing(self, chunk: Chunk) -> list[Chunk]:
        if not self._secrets:
            return [chunk]
        bare = {"type": chunk["type"], "id": chunk.get("id"), "content": ""}
        chunk = self._within(chunk, (), lambda fields: bare | fields)
        passed = [self._secrets.redact(chunk)]
        if chunk.get("chunk_position") == "last" and (rest := self.rest()):
            rest[-1]["chunk_position"] = passed[0].pop("chunk_position")
            passed += rest
        return passed

    def rest(self) -> list[Chunk]:
        """Return the text that is still held back when the reply has ended."""
        held, self._held = self._held, {}
        return [self._secrets.redact(wrap(text)) for text, wrap in held.values()]

    def _within(self, value: Any, path: tuple[Any, ...], wrap: Callable[[Any], Any]) -> Any:
        if isinstance(value, str):
            text = self._held.pop(path, ("",))[0] + value
            if (at := self._secrets.undecided_from(text)) < len(text):
                self._held[path] = text[at:], wrap
            return text[:at]
        if isinstance(value, list):
            return [
                self._within(item, (*path, _index_of(item, at)), lambda inner: wrap([inner]))
                for at, item in enumerate(value)
            ]
        if not isinstance(value, dict):
            return value
        which = {key: value[key] for key in ("type", "index") if key in value}

        def field(key: str) -> Any:
            if key in _NAMING or not (path or key in _JOINED):
                return value[key]
            return self._within(value[key], (*path, key), lambda inner: wrap(which | {key: inner}))

        return {key: field(key) for key in value}


def _index_of(item: Any, position: int) -> str:
    return str(item.get("index", position) if isinstance(item, dict) else position)
