"""The form of one action: what it shows, and the content that a submission stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from holdover.errors import InvalidInput
from holdover.input_checks import parse_json
from holdover.producers.answers.field_values import read_value
from holdover.producers.answers.rules import schema_for
from holdover.producers.web.inbox.controls import ABSENT, Builder, Control
from holdover.records import Question

Submission = Mapping[str, list[str]]


class ActionForm:
    def __init__(self, question: Question, action: str, submission: Submission) -> None:
        self.action = action
        self.edits_arguments = question.request_type == "approval" and action == "accept"
        schema = schema_for(question, action)
        self._builder = Builder(schema, question.arguments if self.edits_arguments else None)
        self.root = self._builder.build(action)
        self._submission = submission
        # By the key of the control that each is shown beside.
        self.errors: dict[str, str] = {}

    @property
    def controls(self) -> Sequence[Control]:
        return self.root.children if self.root.kind == "group" else [self.root]

    def texts(self, control: Control) -> list[str]:
        """What the control holds now. Browsers send every line break as CRLF."""
        if control.key not in self._submission:
            return list(control.texts)
        sent = [re.sub(r"\r\n?", "\n", text) for text in self._submission[control.key]]
        return [text for text in sent if text] if control.options else sent[:1]

    def reads_as_json(self, control: Control) -> bool:
        return control.kind == "json" or self._asks_for_json(control)

    def content(self) -> dict[str, Any]:
        """Raises InvalidInput, having noted the errors, if some text cannot be read."""
        content = self._read(self.root)
        if not self.errors and not isinstance(content, dict):
            self.errors[self.root.key] = "must be a JSON object"
        if self.errors:
            raise InvalidInput("Some fields cannot be read.")
        if self.edits_arguments:
            shown = self.root.value
            return {
                name: new for name, new in content.items() if shown.get(name, ABSENT) is not new
            }
        return dict(content)

    def note(self, problems: Mapping[str, str]) -> list[str]:
        """Put each problem beside the nearest control. Returns those that fit none."""
        by_path = {".".join(each.path): each for each in _descendants(self.root)}
        unplaced = []
        for path, problem in problems.items():
            around = [each for each in by_path if f"{path}.".startswith(f"{each}.")]
            if not around:
                unplaced.append(f"{path}: {problem}")
                continue
            nearest = max(around, key=len)
            inner = path[len(nearest) + 1 :]
            self.errors[by_path[nearest].key] = f"{inner}: {problem}" if inner else problem
        return unplaced

    def _read(self, control: Control) -> Any:
        """An untouched control gives the very object that it was built from."""
        if control.kind == "group":
            return self._read_group(control)
        texts = self.texts(control)
        is_untouched = texts == [*control.texts] and not self._asks_for_json(control)
        if control.kind == "fixed" or is_untouched:
            return _nothing(control) if self._must_give(control) else control.value
        try:
            value = self._read_texts(control, texts)
        except InvalidInput as error:
            self.errors[control.key] = next(iter(error.fields.values()), str(error))
            return ABSENT
        if value is ABSENT and control.value is not ABSENT:
            value = _nothing(control)
            if value is ABSENT and self.edits_arguments:
                # An edit cannot take an argument away, and the old value must not run unseen.
                self.errors[control.key] = "cannot be left empty"
        return value

    def _read_group(self, group: Control) -> Any:
        values = [(child, self._read(child)) for child in group.children]
        given = {child.field.name: value for child, value in values if value is not ABSENT}
        if self.edits_arguments or not (group.field.required or group.value is not ABSENT):
            untouched = (
                value is child.value or (child.value is ABSENT and value == _nothing(child))
                for child, value in values
            )
            if all(untouched):
                return group.value
        return given

    def _asks_for_json(self, control: Control) -> bool:
        return f"{control.key}-json" in self._submission

    def _must_give(self, control: Control) -> bool:
        return control.field.required and control.value is ABSENT and not self.edits_arguments

    def _read_texts(self, control: Control, texts: list[str]) -> Any:
        if control.options:
            options = {str(at): value for at, (value, _) in enumerate(control.options)}
            if not options.keys() >= set(texts):
                raise InvalidInput("is not one of the choices")
            chosen = [value for at, value in options.items() if at in texts]
            return chosen if control.kind == "many" else next(iter(chosen), ABSENT)
        own, text = control.field, texts[0]
        if self.reads_as_json(control):
            return parse_json("value", text) if text.strip() else ABSENT
        if not text:
            return "" if self.edits_arguments and isinstance(control.value, str) else ABSENT
        schema = self._builder.standalone({"properties": {own.name: own.schema}})
        return read_value(schema, own.name, text)


def forms_of(question: Question, submission: Submission | None = None) -> dict[str, ActionForm]:
    return {action: ActionForm(question, action, submission or {}) for action in question.actions}


def _nothing(control: Control) -> Any:
    """What an empty control gives where its field cannot simply be left out."""
    if control.kind == "many":
        return []
    return None if "null" in control.field.types else ABSENT


def _descendants(control: Control) -> Iterator[Control]:
    for child in control.children:
        yield child
        yield from _descendants(child)
