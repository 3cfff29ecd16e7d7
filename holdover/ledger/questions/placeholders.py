"""Puts back the values that a redacted question showed as `${NAME}`, when it is accepted.

A value returns only to a field that held it. Otherwise anyone could have a secret copied into a
field whose content they get to see.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from holdover.config.environment import Environment
from holdover.digest import digest
from holdover.errors import shortened
from holdover.ledger.questions.answers import refusal_of
from holdover.records import Question


def filled_in(question: Question, action: str, content: Any, environment: Environment) -> Any:
    """Return the content with the true values. Raises InvalidInput if one cannot be told."""
    if action != "accept" or not isinstance(content, Mapping):
        return content
    schema = question.action_schemas.get(action, question.schema)
    anywhere = _Hidden([question.message, question.arguments, schema], environment)
    known = {f"${{{name}}}" for name in environment.names_read} | {
        *environment.secret_forms().values()
    }
    if not known:
        return content
    listed = schema.get("properties")
    properties = listed if isinstance(listed, dict) else {}
    shared = {key: each for key, each in schema.items() if key != "properties"}
    arguments = question.arguments if question.request_type == "approval" else {}
    names = {environment.redact(name): name for name in (*properties, *arguments)}
    filled = {}
    for shown_name, given in content.items():
        name: str = names.get(shown_name) or shown_name
        if name in arguments and digest(given) in (
            digest(arguments[name]),
            digest(environment.redact_within(arguments[name])),
        ):
            filled[name] = arguments[name]
            continue
        # The value for an `interrupt()` is often an edited copy of what it asked about.
        own = anywhere
        if question.request_type != "interrupt":
            own = _Hidden([arguments.get(name), properties.get(name), shared], environment)
        try:
            # A local tool's arguments are stored redacted, and a model may also have written a
            # placeholder itself. Filling that in would hand out any secret that it names.
            if spelled := _among(known, arguments.get(name)) & _among(known, given):
                raise _Unresolved(min(spelled))
            filled[name] = own.restore(given, {*anywhere.values})
        except _Unresolved as error:
            problem = f"cannot use {error} here, as it stands for a hidden value"
            raise refusal_of(question, {shortened(shown_name): problem}) from None
    return filled


class _Unresolved(Exception):
    """A placeholder stands for no value of this field, or for several."""


class _Hidden:
    """What redaction takes out of a JSON value."""

    def __init__(self, source: Any, environment: Environment) -> None:
        # The true texts by their redacted forms, and the true values by their placeholders.
        self.texts = defaultdict[str, set[str]](set)
        self.values = defaultdict[str, set[str]](set)
        forms = environment.secret_forms()
        for text in _texts(source) if forms else ():
            shown = text
            for form, placeholder in forms.items():
                if placeholder in text:  # The text itself spells it, and that is no secret.
                    self.values[placeholder].add(placeholder)
                if form in shown:
                    self.values[placeholder].add(form)
                    shown = shown.replace(form, placeholder)
            if shown != text:
                self.texts[shown].add(text)

    def restore(self, value: Any, placeholders: set[str]) -> Any:
        if isinstance(value, dict):
            return {
                self.restore(key, placeholders): self.restore(each, placeholders)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.restore(each, placeholders) for each in value]
        if not isinstance(value, str):
            return value
        if len(whole := self.texts.get(value, set())) == 1:
            return min(whole)
        for placeholder in sorted(each for each in placeholders if each in value):
            if len(meant := self.values.get(placeholder, set())) != 1:
                raise _Unresolved(placeholder)
            value = value.replace(placeholder, min(meant))
        return value


def _among(placeholders: set[str], value: Any) -> set[str]:
    return {each for text in _texts(value) for each in placeholders if each in text}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(each)
