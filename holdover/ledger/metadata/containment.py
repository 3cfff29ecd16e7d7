"""Whether one JSON value contains another, and the terms by which an index finds those that may."""

from collections.abc import Iterator, Mapping
from typing import Any

from holdover.digest import digest

# The keys that lead to a value. None stands for any place in a list.
Path = tuple[str | None, ...]


def contains(whole: Any, part: Any) -> bool:
    """As PostgreSQL's `@>`: each key of an object, and each item of a list in any order."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            key in whole and contains(whole[key], value) for key, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(
            any(contains(each, item) for each in whole) for item in part
        )
    return equals(whole, part)


def equals(one: Any, other: Any) -> bool:
    """Compare as JSON does, where `true` is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(equals(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(equals, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def terms_of(metadata: Mapping[str, Any]) -> set[str]:
    """Return the index terms of the metadata.

    They are stored, so their recipe must never change.
    """
    return {term for key, value in metadata.items() for term, _ in _terms((key,), value)}


def needed_for(part: Mapping[str, Any]) -> list[str]:
    """Return the terms that any metadata containing `part` has.

    Only the innermost are needed, as they imply those of the objects around them.
    """
    found = (each for key, value in part.items() for each in _terms((key,), value))
    return list(dict.fromkeys(term for term, is_innermost in found if is_innermost))


def is_decided_by_terms(part: Any) -> bool:
    """Whether terms alone can prove a match.

    They do not say which of a list's objects or lists holds a value.
    """
    if isinstance(part, dict):
        return all(map(is_decided_by_terms, part.values()))
    return not isinstance(part, list) or not any(isinstance(each, dict | list) for each in part)


def count_values(value: dict[str, Any] | list[Any]) -> int:
    inside = value.values() if isinstance(value, dict) else value
    return len(inside) + sum(count_values(each) for each in inside if isinstance(each, dict | list))


def _terms(path: Path, value: Any) -> Iterator[tuple[str, bool]]:
    """Yield each term, and whether its value has nothing inside it."""
    if isinstance(value, dict):
        yield digest(path, {}), not value
        for key, each in value.items():
            yield from _terms((*path, key), each)
    elif isinstance(value, list):
        yield digest(path, []), not value
        for each in value:
            yield from _terms((*path, None), each)
    else:
        is_whole_number = isinstance(value, float) and value.is_integer()
        yield digest(path, int(value) if is_whole_number else value), True
