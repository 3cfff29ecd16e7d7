"""Checks an answer against its question before it is stored."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import validator_for
from referencing import Registry

from holdover.digest import digest
from holdover.errors import InvalidInput, suggest
from holdover.limits import check_value
from holdover.records import Question

_NO_FIELDS: dict[str, Any] = {"type": "object", "properties": {}, "additionalProperties": False}
_LONGEST_PROBLEM = 200

_FORMATS = FormatChecker()
# Alone it mixes the drafts, and reads a `time` as the third did.
_FORMATS.checkers.update(Draft202012Validator.FORMAT_CHECKER.checkers)


@_FORMATS.checks("email")
def _is_email(value: object) -> bool:
    """jsonschema's own check passes any text that holds an @."""
    return not isinstance(value, str) or bool(re.fullmatch(r"[^@\s]+@[^@\s]+", value))


def schema_for(question: Question, action: str) -> dict[str, Any]:
    """The schema of the fields that go with an action."""
    if action not in question.actions:
        raise InvalidInput(
            f"Question {question.question_id} cannot be answered with {action!r}. "
            f"Choose from: {', '.join(question.actions)}."
        )
    if action in question.action_schemas:
        return question.action_schemas[action]
    if action == "accept":
        return question.schema or _NO_FIELDS
    if action == "done":
        return _NO_FIELDS | {"properties": {"result": {}}}
    if action == "decline" and question.request_type == "approval":
        return _NO_FIELDS | {"properties": {"reason": {"type": "string"}}}
    return _NO_FIELDS


def checked_content(question: Question, action: str, content: Mapping[str, Any]) -> dict[str, Any]:
    """The content to store. For an approval, that is the arguments that were really edited."""
    schema = schema_for(question, action)
    if not isinstance(content, Mapping):
        raise InvalidInput('The answer must be a JSON object, such as {"seats": 2}.')
    content = dict(content)
    check_value("answer", content)
    whole = content
    if question.request_type == "approval" and action == "accept":
        shown = question.arguments
        content = {k: v for k, v in content.items() if k not in shown or not _same(shown[k], v)}
        if not content:
            return content  # The model's own arguments are for the tool to judge.
        whole = shown | content if question.schema else content
    problems = dict(_unknown_fields(schema, content)) or dict(_violations(question, schema, whole))
    if problems:
        listed = "; ".join(f"{field}: {problem}" for field, problem in problems.items())
        raise InvalidInput(
            f"Question {question.question_id} is still open. Mend the answer: {listed}", problems
        )
    return content


def _same(first: Any, second: Any) -> bool:
    """As JSON, because to Python `[1]` equals `[True]`."""
    return digest(first) == digest(second)


def _unknown_fields(schema: dict[str, Any], content: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A schema that lists its fields rarely forbids others, yet a mistyped one must not pass."""
    known = schema.get("properties")
    is_open = any(key in schema for key in ("patternProperties", "allOf", "anyOf", "oneOf", "$ref"))
    allows_others = schema.get("additionalProperties", False) is not False
    if isinstance(known, dict) and not is_open and not allows_others:
        for field in content:
            if field not in known:
                yield field, f"there is no such field. {suggest(field, known)}"


def _violations(
    question: Question, schema: dict[str, Any], value: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    try:
        kind = validator_for(schema, default=Draft202012Validator)
        # With an empty registry, a $ref fetches nothing.
        validator = kind(schema, format_checker=_FORMATS, registry=Registry())
        errors = list(validator.iter_errors(value))
    except Exception as error:  # A server's schema can be broken in any way.
        raise InvalidInput(
            f"The schema of question {question.question_id} is broken "
            f"({str(error)[:_LONGEST_PROBLEM]}), so no answer can be checked. Decline the "
            "question, and tell the server's author."
        ) from None
    for each in errors:
        yield from _by_field(each)


def _by_field(error: ValidationError) -> Iterator[tuple[str, str]]:
    path = [str(part) for part in error.absolute_path]
    if error.validator == "required" and isinstance(error.validator_value, list):
        for name in error.validator_value:
            if isinstance(error.instance, dict) and name not in error.instance:
                yield ".".join([*path, name]), "is required"
    else:
        message = error.message
        if len(message) > _LONGEST_PROBLEM:  # It begins with the value, and ends with the fault.
            message = f"...{message[-_LONGEST_PROBLEM:]}"
        yield ".".join(path) or "answer", message
