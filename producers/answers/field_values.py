"""Reads an answer's fields from text, as their schema says. `rules` then checks them."""

import contextlib
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from holdover.errors import InvalidInput
from holdover.input_checks import parse_json
from holdover.producers.answers.fields import Field, Schema, field_named, item_of

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_INTEGER = re.compile(r"[+-]?[0-9]+")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def read_words(schema: Schema, words: Iterable[str]) -> dict[str, Any]:
    """The content that `field=value` and `field:=JSON` words stand for."""
    content: dict[str, Any] = {}
    problems: dict[str, str] = {}
    for word in words:
        left, equals, text = word.partition("=")
        name = left.removesuffix(":")
        if not (name and equals):
            problems[word] = "write it as field=value, or as field:=JSON"
        elif name in content or name in problems:
            problems[name] = "is given twice"
        else:
            try:
                is_json = name != left
                content[name] = (
                    parse_json("value", text) if is_json else read_value(schema, name, text)
                )
            except InvalidInput as error:
                problems |= error.fields or {name: str(error)}
    if problems:
        problems |= _other_problems(schema, content)
        listed = "; ".join(f"{name}: {problem}" for name, problem in problems.items())
        raise InvalidInput(f"Nothing was sent. Fix the answer: {listed}", problems)
    return content


def _other_problems(schema: Schema, content: dict[str, Any]) -> dict[str, str]:
    """The problems of the readable fields, so that the person can fix everything at once."""
    from holdover.producers.answers import validation  # jsonschema is slow to load.

    with contextlib.suppress(validation.BrokenSchema, validation.TooCostly):
        found = validation.violations(schema, content)
        return {path: found[path] for path in found if path.partition(".")[0] in content}
    return {}


def read_value(schema: Schema, name: str, text: str) -> Any:
    """What `text` means as the field `name`. It stays text wherever text is allowed."""
    try:
        return _read(field_named(schema, name), text, schema)
    except ValueError as error:
        raise InvalidInput(f"{name}: {error}", {name: str(error)}) from None


def _read(field: Field, text: str, root: Schema) -> Any:
    if "array" not in field.types:
        values = [value for value, _ in field.choices]
        if text in values:
            return text
        for value in values:
            if not isinstance(value, str) and json.dumps(value) == text:
                return value
    if not field.types or "string" in field.types:
        return text
    for kind in field.types:
        try:
            if kind == "array" and not text.lstrip().startswith("["):
                item = item_of(field, root)
                if "array" not in item.types:
                    return [_read(item, part.strip(), root) for part in text.split(",") if text]
            return _READERS[kind][1](text.strip())
        except (ValueError, KeyError, InvalidInput):
            continue
    wanted = " or ".join(_READERS[kind][0] for kind in field.types)
    raise ValueError(f"{text[:100]!r} is not {wanted}")


def _integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise ValueError(text)
    return int(text)


def _number(text: str) -> float:
    if _INTEGER.fullmatch(text):
        return int(text)
    if not _NUMBER.fullmatch(text) or abs(float(text)) == float("inf"):
        raise ValueError(text)
    return float(text)


def _json_of(kind: type) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        if not isinstance(value := parse_json("value", text), kind):
            raise ValueError(text)
        return value

    return read


_READERS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "string": ("text", str),
    "integer": ("a whole number", _integer),
    "number": ("a number", _number),
    "boolean": ("true, false, yes or no", lambda text: _BOOLEANS[text.lower()]),
    "null": ("null", lambda text: {"null": None}[text.lower()]),
    "array": ("a list of the right kind of item, as a,b or as JSON", _json_of(list)),
    "object": ("a JSON object", _json_of(dict)),
}
