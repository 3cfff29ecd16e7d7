"""Turns jsonschema's errors into phrases that follow a field's name, such as "is required"."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from jsonschema import ValidationError

from holdover.errors import shortened

_LONGEST_QUOTE = 150
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
    "array": "a list",
    "object": "an object",
}
_FORMATS = {
    "date": "a real date, written like 2027-01-31",
    "date-time": "a date and time with its zone, written like 2027-01-31T09:00:00Z",
    "time": "a time with its zone, written like 09:00:00Z",
    "email": "an email address",
    "uri": "a whole address, such as https://example.com",
    "regex": "a regular expression",
}
_DEMANDS = {
    "minimum": "must be at least {}",
    "exclusiveMinimum": "must be more than {}",
    "maximum": "must be at most {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} character{s}",
    "maxLength": "must have at most {} character{s}",
    "minItems": "must have at least {} item{s}",
    "maxItems": "must have at most {} item{s}",
    "minProperties": "must have at least {} field{s}",
    "maxProperties": "must have at most {} field{s}",
    "uniqueItems": "must not hold the same item twice",
    "contains": "must hold an item that fits {}",
    "not": "must not fit {}",
}
# A value that fails one of these keywords was not meant for that alternative of a union.
_OF_ANOTHER_KIND = ("type", "const", "enum")


def faults_in(error: ValidationError) -> Iterator[tuple[str, str]]:
    """Yields each bad field's path, and what is wrong with it."""
    path = [str(part) for part in error.absolute_path]
    if error.validator == "required" and isinstance(error.validator_value, list):
        for name in error.validator_value:
            if isinstance(error.instance, dict) and name not in error.instance:
                yield ".".join([*path, str(name)]), "is required"
    elif nearest := _nearest_alternative(error):
        for each in nearest:
            yield from faults_in(each)
    else:
        yield ".".join(path) or "answer", _demand(error)


def _nearest_alternative(error: ValidationError) -> Sequence[ValidationError]:
    """The errors of the `anyOf` or `oneOf` alternative that the value comes closest to."""
    alternatives = defaultdict[object, list[ValidationError]](list)
    for each in error.context or ():
        alternatives[next(iter(each.relative_schema_path), None)].append(each)
    meant = [
        errors
        for errors in alternatives.values()
        if not any(each.validator in _OF_ANOTHER_KIND and not each.path for each in errors)
    ]
    # A wrong constant is usually the tag of a union.
    return min(
        meant,
        key=lambda errors: (sum(each.validator == "const" for each in errors), len(errors)),
        default=(),
    )


def _demand(error: ValidationError) -> str:
    keyword, wanted = str(error.validator), error.validator_value
    if allowed := list(dict.fromkeys(_allowed(error))):
        listed = " or ".join(filter(None, [", ".join(allowed[:-1]), allowed[-1]]))
        return f"must be {shortened(listed, _LONGEST_QUOTE)}"
    if keyword == "format":
        return f"must be {_FORMATS.get(str(wanted), f'a valid {_quoted(wanted)}')}"
    if keyword == "pattern":
        return f"must match the pattern {shortened(str(wanted), _LONGEST_QUOTE)}"
    if keyword == "oneOf":
        return "must fit exactly one of its alternatives"
    if keyword in _DEMANDS:
        return _DEMANDS[keyword].format(_quoted(wanted), s="" if wanted == 1 else "s")
    return f"is not allowed: {shortened(error.message, _LONGEST_QUOTE)}"


def _allowed(error: ValidationError) -> Iterator[str]:
    """Yields the types and values that the schema would accept in place of the given one."""
    wanted: Any = error.validator_value
    if error.validator == "type":
        yield from (
            _TYPES.get(each, each) for each in ([wanted] if isinstance(wanted, str) else wanted)
        )
    elif error.validator in ("const", "enum"):
        yield from map(_quoted, wanted if error.validator == "enum" else [wanted])
    for each in error.context or ():
        if not each.path:
            yield from _allowed(each)


def _quoted(value: Any) -> str:
    return shortened(json.dumps(value, ensure_ascii=False), _LONGEST_QUOTE)
