"""Finds the fields of a question's schema, through its references and unions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_MOST_PARTS = 20_000
_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


@dataclass(frozen=True)
class Field:
    """One field of an answer. `schema` has the keywords of its references merged in."""

    name: str
    required: bool
    types: list[str]
    choices: list[tuple[Any, str | None]]
    schema: Schema


def fields_of(schema: Schema) -> list[Field]:
    """The fields of an object's schema. A choice is a value and its title."""
    required = {
        name
        for branch in _branches(schema, schema, ("allOf",))
        for name in _list(branch, "required")
        if isinstance(name, str)
    }
    fields, left = [], _MOST_PARTS
    for name, own in _properties(schema).items():
        # References can multiply a small schema. Past the limit a field is known by name alone.
        branches = list(_branches(own, schema)) if left > 0 else []
        fields.append(_field(name, name in required, branches, schema))
        left -= sum(map(len, branches)) + len(fields[-1].choices)
    return fields


def field_named(schema: Schema, name: str) -> Field:
    """Returns the field of that name, whether or not the schema lists it."""
    own = _properties(schema).get(name, schema.get("additionalProperties"))
    return _field(name, False, list(_branches(own, schema)), schema)


def item_of(array: Field, root: Schema) -> Field:
    return _field(array.name, False, list(_branches(array.schema.get("items"), root)), root)


def _field(name: str, required: bool, branches: list[Schema], root: Schema) -> Field:
    merged = {key: value for branch in reversed(branches) for key, value in branch.items()}
    choices = list(_choices(branches))
    declared = [kind for b in branches for kind in _list(b, "type") or [b.get("type")]]
    implied = [_TYPE_NAMES.get(type(value)) for value, _ in choices]
    types = [kind for kind in _TYPES if kind in declared or kind in implied]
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
    """Resolves a local `$ref`. Others give None, so that reading an answer fetches nothing."""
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
