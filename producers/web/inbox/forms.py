"""The form of one action: what it shows, and the content that a submission stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from holdover.errors import InvalidInput
from holdover.input_checks import parse_json
from holdover.producers.answers.field_values import read_value
from holdover.producers.answers.rules import checked_content, schema_for
from holdover.producers.web.inbox.controls import ABSENT, Builder, Control
from holdover.records import Question

Submission = Mapping[str, list[str]]


class ActionForm:
    def __init__(self, question: Question, action: str, submission: Submission) -> None:
        self.action = action
        self._question = question
        self.edits_arguments = question.request_type == "approval" and action == "accept"
        schema = schema_for(question, action)
        self._builder = Builder(schema, question.arguments if self.edits_arguments else None)
        self.root = self._builder.build(action)
        self._submission = submission
        # Each error is stored under the key of the control that it is shown beside.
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

    def is_cleared(self, group: Control) -> bool:
        return f"{group.key}-none" in self._submission

    @property
    def typed(self) -> dict[str, str]:
        """The texts that the person has changed, by their fields."""
        fields = (each for each in (self.root, *_descendants(self.root)) if not each.options)
        changed = (
            each for each in fields if each.key in self._submission and self._is_touched(each)
        )
        return {".".join(each.path): "".join(self.texts(each)) for each in changed}

    @property
    def is_touched(self) -> bool:
        return self._is_touched(self.root)

    def content(self) -> dict[str, Any]:
        """The answer's content.

        Raises InvalidInput, with all its problems, if a field is unreadable.
        """
        content = self._read(self.root)
        if not isinstance(content, dict):
            self.errors.setdefault(self.root.key, "must be a JSON object")
            raise InvalidInput("The answer cannot be read.")
        if self.edits_arguments:
            shown = self.root.value
            content = {
                name: new for name, new in content.items() if shown.get(name, ABSENT) is not new
            }
        if self.errors:
            checked_content(self._question, self.action, content)
            raise InvalidInput("Some fields cannot be read.")
        return dict(content)

    def note(self, problems: Mapping[str, str]) -> list[str]:
        """Put each problem beside the nearest control. Returns those that fit none."""
        by_path = {".".join(each.path): each for each in _descendants(self.root)}
        unplaced, unread = [], set(self.errors)
        for path, problem in problems.items():
            around = [each for each in by_path if f"{path}.".startswith(f"{each}.")]
            if not around:
                unplaced.append(f"{path}: {problem}")
                continue
            nearest = max(around, key=len)
            inner = path[len(nearest) + 1 :]
            key, said = by_path[nearest].key, f"{inner}: {problem}" if inner else problem
            if key not in unread:
                self.errors[key] = f"{self.errors[key]}; {said}" if key in self.errors else said
        return unplaced

    def _read(self, control: Control) -> Any:
        """Reads a control's value.

        An untouched control returns the very object it was built from.
        """
        if control.kind == "group":
            return self._read_group(control)
        if not self._is_touched(control):
            return _unfilled(control) if self._must_give(control) else control.value
        try:
            value = self._read_texts(control, self.texts(control))
        except InvalidInput as error:
            self.errors[control.key] = next(iter(error.fields.values()), str(error))
            return ABSENT
        return self._read_emptied(control) if value is ABSENT else value

    def _read_emptied(self, control: Control) -> Any:
        if control.value is ABSENT:
            return ABSENT
        # Left out, an argument would keep its old value, and a field would get its default.
        if control.emptied is ABSENT and self._is_argument(control):
            self.errors[control.key] = "cannot be left empty, as an edit cannot remove an argument"
        elif control.emptied is ABSENT and control.field.schema.get("default") is not None:
            self.errors[control.key] = "cannot be left empty, as its default would be used"
        return control.emptied

    def _read_group(self, group: Control) -> Any:
        if not self._is_touched(group) and not self._must_give(group):
            return group.value
        has_none_yet = not isinstance(group.value, dict) and self._is_empty(group)
        if "null" in group.field.types and (self.is_cleared(group) or has_none_yet):
            return None
        values = {child.field.name: self._read(child) for child in group.children}
        return {name: value for name, value in values.items() if value is not ABSENT}

    def _is_touched(self, control: Control) -> bool:
        if control.kind in ("group", "fixed"):
            return self.is_cleared(control) or any(map(self._is_touched, control.children))
        return self.texts(control) != [*control.texts] or self._asks_for_json(control)

    def _is_empty(self, control: Control) -> bool:
        if control.kind == "group":
            return all(map(self._is_empty, control.children))
        return control.kind != "fixed" and not any(self.texts(control))

    def _asks_for_json(self, control: Control) -> bool:
        return f"{control.key}-json" in self._submission

    def _must_give(self, control: Control) -> bool:
        """An argument that the model left out stays out, unless someone fills it in."""
        return control.field.required and control.value is ABSENT and not self._is_argument(control)

    def _is_argument(self, control: Control) -> bool:
        return self.edits_arguments and len(control.path) == 1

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
            return ABSENT
        # Enter makes a line break in a text area, and one at the end is hard to see.
        if text.endswith("\n") and "\n" not in text.rstrip("\n") + "".join(control.texts):
            raise InvalidInput("must not end with a line break, as it is one line")
        if isinstance(control.value, str) and "\r\n" in control.value:
            text = text.replace("\n", "\r\n")
        schema = self._builder.standalone({"properties": {own.name: own.schema}})
        return read_value(schema, own.name, text)


def forms_of(question: Question, submission: Submission | None = None) -> dict[str, ActionForm]:
    return {action: ActionForm(question, action, submission or {}) for action in question.actions}


def _unfilled(control: Control) -> Any:
    """What a required control gives if nothing was put in. Text must be typed."""
    return control.emptied if control.kind == "many" or control.emptied is None else ABSENT


def _descendants(control: Control) -> Iterator[Control]:
    for child in control.children:
        yield child
        yield from _descendants(child)
