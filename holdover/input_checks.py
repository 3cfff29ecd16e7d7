"""The limits on what users hand in, checked before anything is stored."""

import json
import re
from collections.abc import Mapping
from typing import Any

from holdover.errors import InvalidInput, shortened

MAX_NAME_CHARACTERS = 255
MAX_INPUT_BYTES = 10 * 2**20
MAX_INPUT_DEPTH = 100
MAX_STATE_BYTES = 100 * 2**20

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def check_name(what: str, name: str) -> None:
    """Refuse anything but printable text of up to 255 characters."""
    if not isinstance(name, str) or not name.strip():
        raise InvalidInput(f"The {what} must be text, and not empty.")
    if len(name) > MAX_NAME_CHARACTERS:
        raise InvalidInput(
            f"The {what} has {len(name):,} characters. Use at most {MAX_NAME_CHARACTERS}."
        )
    if found := _UNPRINTABLE.search(name):
        raise InvalidInput(
            f"The {what} {name!r} holds {found[0]!r}, which is not printable. Take it out."
        )


def check_given(names: Mapping[str, str | None]) -> None:
    """Applies `check_name` to each name that is not None."""
    for what, name in names.items():
        if name is not None:
            check_name(what, name)


def check_value(what: str, value: Any) -> None:
    """Refuse anything that is not JSON, or is too large or too deep."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except RecursionError:
        raise _too_deep(what) from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"The {what} must be plain JSON: {error}.") from None
    if len((value if isinstance(value, str) else text).encode(errors="replace")) > MAX_INPUT_BYTES:
        raise too_large(what)
    level = [value]
    for _ in range(MAX_INPUT_DEPTH):
        level = [child for parent in level for child in _children(what, parent)]
        if not level:
            return
    if any(isinstance(item, dict | list | tuple) for item in level):
        raise _too_deep(what)


def check_context(context: dict[str, Any]) -> None:
    """Refuse the keys that steer a run, as a context also becomes LangGraph's `configurable`."""
    for key in context:
        if key in ("thread_id", "run_id", "operation_id") or key.startswith(("checkpoint_", "__")):
            raise InvalidInput(
                f"The context may not set {shortened(key)!r}, which Holdover sets itself."
            )


def check_optional_context(context: dict[str, Any] | None) -> None:
    if context is not None:
        if not isinstance(context, dict):
            raise InvalidInput('The context must be a JSON object, such as {"region": "eu"}.')
        check_value("context", context)
        check_context(context)


def graph_input(prompt: str | None, state: dict[str, Any] | None) -> dict[str, Any]:
    if (prompt is None) == (state is None):
        raise InvalidInput("Give the job either a prompt or an input.")
    if state is None:
        if not isinstance(prompt, str) or not prompt.strip():
            raise InvalidInput("The prompt must be text, and not empty.")
        check_value("prompt", prompt)
        return {"messages": [{"role": "user", "content": prompt}]}
    if not isinstance(state, dict):
        raise InvalidInput('The input must be a JSON object, such as {"messages": [...]}.')
    check_value("input", state)
    return state


def check_state(what: str, data: bytes) -> None:
    """Refuse a state so large that it would hold up the writes of every job on its worker."""
    if len(data) > MAX_STATE_BYTES:
        raise InvalidInput(
            f"The {what} is over {MAX_STATE_BYTES // 2**20} MiB. "
            "Store the data elsewhere and keep its address."
        )


def parse_json(what: str, text: str) -> Any:
    """Read JSON that a user wrote, within the limits."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise InvalidInput(f"The {what} is not valid JSON: {error}.") from None
    check_value(what, value)
    return value


def too_large(what: str) -> InvalidInput:
    return InvalidInput(
        f"The {what} is over {MAX_INPUT_BYTES // 2**20} MiB. "
        "Store the data elsewhere and pass its address."
    )


def _too_deep(what: str) -> InvalidInput:
    return InvalidInput(f"The {what} is nested deeper than {MAX_INPUT_DEPTH} levels. Flatten it.")


def _children(what: str, value: Any) -> Any:
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):  # `json` would quietly make text of it.
                raise InvalidInput(f"The {what} must be plain JSON: the key {key!r} is not text.")
        return value.values()
    return value if isinstance(value, list | tuple) else ()
