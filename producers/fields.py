"""Reads an answer's fields from text, as their schema says. Checking them is `answer_rules`."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from holdover.errors import InvalidInput
from holdover.limits import parse_json

Schema = dict[str, Any]

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_INTEGER = re.compile(r"[+-]?[0-9]+")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Field:
    """`schema` is the field's own, with the keywords of what it refers to merged in."""

    name: str
    required: bool
    types: list[str]
    choices: list[tuple[Any, str | None]]
    schema: Schema


def fields_of(schema: Schema) -> list[Field]:
    """The fields of an object's schema. A choice is a value and its title."""
    required = [
        name for b in _branches(schema, schema, ("allOf",)) for name in _list(b, "required")
    ]
    return [
        _field(name, name in required, own, schema) for name, own in _properties(schema).items()
    ]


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
        listed = "; ".join(f"{name}: {problem}" for name, problem in problems.items())
        raise InvalidInput(f"Nothing was sent. Mend the answer: {listed}", problems)
    return content


def read_value(schema: Schema, name: str, text: str) -> Any:
    """What `text` means as the field `name`. It stays text wherever text is allowed."""
    own = _properties(schema).get(name, schema.get("additionalProperties"))
    try:
        return _read(_field(name, False, own, schema), text, schema)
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
                item = _field(field.name, False, field.schema.get("items"), root)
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
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def _field(name: str, required: bool, own: Any, root: Schema) -> Field:
    branches = list(_branches(own, root))
    merged = {key: value for branch in reversed(branches) for key, value in branch.items()}
    choices = list(_choices(branches))
    declared = [kind for b in branches for kind in _list(b, "type") or [b.get("type")]]
    implied = [_TYPE_NAMES.get(type(value)) for value, _ in choices]
    types = [kind for kind in _READERS if kind in declared or kind in implied]
    if "array" in types:
        choices = list(_choices(_branches(merged.get("items"), root)))
    return Field(name, required, types, choices, merged)


def _choices(branches: Iterable[Schema]) -> Iterator[tuple[Any, str | None]]:
    for branch in branches:
        if "const" in branch:
            yield branch["const"], branch.get("title")
        titles = iter(_list(branch, "enumNames"))
        for value in _list(branch, "enum"):
            yield value, next(titles, None)


def _properties(schema: Schema) -> Schema:
    listed = (branch.get("properties") for branch in _branches(schema, schema))
    return {name: own for each in listed if isinstance(each, dict) for name, own in each.items()}


def _branches(
    schema: Any, root: Schema, through: tuple[str, ...] = ("allOf", "anyOf", "oneOf")
) -> Iterator[Schema]:
    """A schema, and all those that it refers to or combines."""
    seen: set[int] = set()
    pending = [schema]
    for branch in pending:
        if isinstance(branch, dict) and id(branch) not in seen:
            seen.add(id(branch))
            yield branch
            pending.append(_referred(branch.get("$ref"), root))
            pending += [each for key in through for each in _list(branch, key)]


def _referred(reference: Any, root: Schema) -> Any:
    """Only a local reference is followed: reading an answer fetches nothing."""
    if not isinstance(reference, str) or reference.partition("/")[0] != "#":
        return None
    found: Any = root
    for step in reference.split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(found, list):
            found = {str(index): each for index, each in enumerate(found)}
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _list(schema: Schema, key: str) -> list[Any]:
    return value if isinstance(value := schema.get(key), list) else []
