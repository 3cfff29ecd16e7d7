"""Turns a graph's output into the operation's result."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from langchain_core.messages import convert_to_messages
from pydantic_core import to_json

from holdover.records import Result


def result_of(output: Any, shown: Collection[str] | None) -> Result:
    if not isinstance(output, Mapping):
        return Result("", plain(output))
    keys = output.keys() - {"messages"} if shown is None else shown
    rest = {key: value for key, value in output.items() if key in keys}
    return Result(_last_text(output.get("messages")), plain(rest))


def plain(value: Any) -> Any:
    """Converts any value to strict JSON data."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))  # This keeps lone surrogates.
    except (TypeError, ValueError):
        pass
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset) and all(isinstance(item, str) for item in value):
        return sorted(value)  # A set's order differs from process to process.
    if isinstance(value, Iterator):  # Reading it would use it up.
        return _described(value)
    return json.loads(to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=_described))


def _described(value: Any) -> str:
    """The value's repr without its memory address, so that it is the same on every worker."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _last_text(messages: Any) -> str:
    if not isinstance(messages, list) or not messages:
        return ""
    try:
        return str(convert_to_messages(messages[-1:])[0].text)
    except (NotImplementedError, ValueError):  # The key holds something other than messages.
        return ""
