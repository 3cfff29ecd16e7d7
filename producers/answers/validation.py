"""Checks a value against a server's schema, within limits of time and memory."""

import contextlib
import json
import re
import resource
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from holdover.producers.answers.faults import faults_in
from holdover.producers.answers.patterns import Patterns, compiled

PATIENCE_SECONDS = 10
_LONGEST_PROBLEM = 200
_MOST_PROBLEMS = 100
# Without these keywords, the work is at most the schema's size times the value's.
_COSTLY_KEYWORDS = re.compile(
    r'"(pattern\w*|\$\w*[Rr]ef|uniqueItems|unevaluated\w+|multipleOf)":|"format": "regex"'
)
_CHEAP_WORK = 10**7
# Under `anyOf`, every bad item of a value is kept as an error of some kilobytes.
_LONGEST_CHEAP_VALUE = 2**14
_MOST_MEMORY_BYTES = 2**29

_FORMATS = FormatChecker()
# By default FormatChecker mixes the drafts, and reads a `time` as draft 3 did.
_FORMATS.checkers.update(Draft202012Validator.FORMAT_CHECKER.checkers)


@_FORMATS.checks("email")
def _is_email(value: object) -> bool:
    """jsonschema's own check passes any text that holds an @."""
    return not isinstance(value, str) or bool(re.fullmatch(r"[^@\s]+@[^@\s]+", value))


@_FORMATS.checks("regex")
def _is_regex(value: object) -> bool:
    return not isinstance(value, str) or compiled(value) is not None


class BrokenSchema(Exception):
    pass


class TooCostly(Exception):
    """The check took too much time or memory. The message is the limit that it passed."""


def violations(schema: dict[str, Any], value: dict[str, Any]) -> dict[str, str]:
    """Returns the value's problems by field. Raises BrokenSchema or TooCostly."""
    schema_text, value_text = json.dumps(schema), json.dumps(value)
    is_small = len(value_text) < min(_LONGEST_CHEAP_VALUE, _CHEAP_WORK / len(schema_text))
    if is_small and not _COSTLY_KEYWORDS.search(schema_text):
        return _violations(schema, value)
    try:  # Only a process can be stopped in the middle of a regular expression.
        checked = subprocess.run(
            [sys.executable, "-P", __file__],
            input=f"[{schema_text}, {value_text}]",
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TooCostly(f"{PATIENCE_SECONDS} s") from None
    if checked.returncode and re.search("(Memory|System)Error", checked.stderr):
        raise TooCostly(f"{_MOST_MEMORY_BYTES // 2**20} MiB of memory")
    if checked.returncode:
        raise BrokenSchema(checked.stderr.strip()[-_LONGEST_PROBLEM:])
    return dict(json.loads(checked.stdout))


def _violations(
    schema: dict[str, Any], value: dict[str, Any], patterns: Patterns | None = None
) -> dict[str, str]:
    try:
        kind = validator_for(schema, default=Draft202012Validator)
        if patterns:
            kind = patterns.tolerant(_without_dangling_references(kind))
            # A reference to a root that names its draft would go back to the draft's own class.
            schema = {key: each for key, each in schema.items() if key != "$schema"}
        # With an empty registry, a $ref fetches nothing.
        validator = kind(schema, format_checker=_FORMATS, registry=Registry())
        faults = (each for error in validator.iter_errors(value) for each in faults_in(error))
        found = dict.fromkeys(islice(faults, _MOST_PROBLEMS))
    except (MemoryError, SystemError):  # Python raises either when memory runs out.
        raise
    except Exception as error:  # A server's schema can be broken in any way.
        raise BrokenSchema(str(error)[:_LONGEST_PROBLEM]) from None
    problems: dict[str, str] = {}
    for field, fault in found:
        problems[field] = f"{problems[field]}, and {fault}" if field in problems else fault
    return problems


def _without_dangling_references(kind: Any) -> Any:
    """Returns the validator class, changed to skip a broken `$ref`. The server decides then."""
    follow = kind.VALIDATORS["$ref"]

    def follow_if_possible(*arguments: Any) -> Iterator[ValidationError]:
        with contextlib.suppress(Unresolvable):
            yield from follow(*arguments)

    return extend(kind, {"$ref": follow_if_possible})  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    with contextlib.suppress(ValueError):  # A lower limit is in force.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY_BYTES, _MOST_MEMORY_BYTES))
    (javascript := Patterns()).install()
    given_schema, given_value = json.load(sys.stdin)
    try:
        json.dump(_violations(given_schema, given_value, javascript), sys.stdout)
    except BrokenSchema as fault:
        sys.exit(str(fault))
