"""Checks an answer against its question before it is stored."""

from collections.abc import Iterator, Mapping
from typing import Any

from holdover.config.environment import Environment
from holdover.digest import digest
from holdover.errors import MOST_FIELDS_NAMED, InvalidInput, shortened, suggest
from holdover.input_checks import check_value
from holdover.ledger.questions.answers import refusal_of
from holdover.ledger.questions.placeholders import filled_in
from holdover.ledger.state import redaction
from holdover.producers.answers.validation import BrokenSchema, TooCostly, violations
from holdover.records import Question

_NO_FIELDS: dict[str, Any] = {"type": "object", "properties": {}, "additionalProperties": False}


def schema_for(question: Question, action: str) -> dict[str, Any]:
    """The schema of the fields that go with an action."""
    if action not in question.actions:
        raise InvalidInput(
            f"Question {question.question_id} cannot be answered with {shortened(str(action))!r}. "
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


def checked_answer(
    question: Question, action: str, content: Mapping[str, Any], hiding: Environment
) -> dict[str, Any]:
    """`checked_content`, for an answer from someone who may have seen the question redacted."""
    if isinstance(content, Mapping):
        check_value("answer", dict(content))
    filled = filled_in(question, action, content, hiding)
    try:
        return checked_content(question, action, filled)
    except InvalidInput as error:
        if (shown := redaction.of_question(question, hiding)) == question:
            raise
        if not (fields := [hiding.redact(field) for field in error.fields]):
            raise InvalidInput(hiding.redact(str(error))) from None
    # A problem's wording may quote part of a secret, so it is taken from the redacted question.
    wordings: dict[str, str] = {}
    try:
        checked_content(shown, action, content)
    except InvalidInput as error:
        wordings = error.fields
    otherwise = "is not valid once its hidden values are filled in"
    raise refusal_of(question, {field: wordings.get(field, otherwise) for field in fields})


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
            return content  # Unedited arguments are not checked here, because the tool judges them.
        whole = shown | content if question.schema else content
    unknown = set(_unknown_fields(schema, content))
    known = {field: value for field, value in whole.items() if field not in unknown}
    problems = {
        shortened(field): f"there is no such field. {suggest(field, schema['properties'])}"
        for field in sorted(unknown)[:MOST_FIELDS_NAMED]
    } | _violations(question, schema, known)
    if problems:
        raise refusal_of(question, problems)
    return content


def _same(first: Any, second: Any) -> bool:
    """Compares two values as JSON, because in Python `[1]` equals `[True]`."""
    return digest(first) == digest(second)


def _unknown_fields(schema: dict[str, Any], content: dict[str, Any]) -> Iterator[str]:
    """Yields the fields that the schema does not list.

    A schema rarely forbids other fields, but a mistyped name must not pass.
    """
    known = schema.get("properties")
    is_open = any(key in schema for key in ("patternProperties", "allOf", "anyOf", "oneOf", "$ref"))
    allows_others = schema.get("additionalProperties", False) is not False
    if isinstance(known, dict) and not is_open and not allows_others:
        yield from (field for field in content if field not in known)


def _violations(
    question: Question, schema: dict[str, Any], value: dict[str, Any]
) -> dict[str, str]:
    try:
        return violations(schema, value)
    except TooCostly as limit:
        raise InvalidInput(
            f"Checking this answer takes over {limit}, so it was not taken. Question "
            f"{question.question_id} is still open. Try a shorter or simpler answer."
        ) from None
    except BrokenSchema as fault:
        raise InvalidInput(
            f"The schema of question {question.question_id} is broken ({fault}), so the answer "
            "cannot be checked. Decline the question, and tell the server's author."
        ) from None
