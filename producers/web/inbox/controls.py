"""Chooses the controls of a form from a schema.

A control begins with text that a browser sends back unchanged. A value for which there is no
such plain text is written as JSON. So "untouched" can be told by comparing texts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal

from holdover.digest import digest
from holdover.producers.answers.fields import Field, Schema, fields_of
from holdover.producers.web.display import hides_something, json_text
from holdover.schemas import moved

Kind = Literal["line", "date", "text", "any", "json", "one", "many", "group", "fixed"]

ABSENT: Any = object()

_DEEPEST_GROUP = 3
# A schema that refers to itself would otherwise unfold without end.
_MOST_CONTROLS = 200
_MOST_FIELDS = 500
_MOST_OPTIONS = 5000
# What a phone shows without scrolling.
_LONGEST_LINE = 28
# Escaped, a longer text could pass the limit of a form's field.
_LONGEST_EDITABLE = 80_000
_KINDS_OF_VALUE = {str: {"string"}, int: {"integer", "number"}, float: {"number"}}


@dataclass(frozen=True)
class Control:
    # Its name in the form. It is made of positions, as a field's own name may hold anything.
    key: str
    path: tuple[str, ...]
    field: Field
    kind: Kind
    # What it stands for while nobody touches it, or ABSENT.
    value: Any
    # What the browser then sends: one text, or the positions of the chosen options.
    texts: Sequence[str] = ()
    options: Sequence[tuple[Any, str]] = ()
    children: Sequence["Control"] = ()


class Builder:
    """With `arguments` it builds an editor for them. Without, fields begin at their defaults."""

    def __init__(self, schema: Schema, arguments: dict[str, Any] | None = None) -> None:
        self._root = moved(schema, "#/root")
        self._arguments = arguments
        self._left = _MOST_CONTROLS
        self._options_left = _MOST_OPTIONS

    def build(self, key: str) -> Control:
        whole = Field("answer", True, ["object"], [], self._root)
        fields = fields_of(self.standalone(self._root))
        is_too_wide = len(fields) > _MOST_FIELDS
        if self._arguments is not None:
            editor = Control(key, (), whole, "group", self._arguments)
            return self._group(editor, [] if is_too_wide else fields)
        if is_too_wide or (not fields and self._root.get("additionalProperties")):
            return Control(key, (), whole, "json", {}, ["{}"])
        return self._group(Control(key, (), whole, "group", ABSENT), fields)

    def standalone(self, part: Schema) -> Schema:
        """A part of the schema, with all that its references lead to."""
        return part | {"root": self._root}

    def _group(self, group: Control, fields: list[Field]) -> Control:
        self._left -= len(fields)
        given = {} if group.value is ABSENT else group.value
        listed = {each.name for each in fields}
        unlisted = [name for name in given if name not in listed]
        children = []
        for at, each in enumerate(fields + [Field(name, False, [], [], {}) for name in unlisted]):
            default = each.schema.get("default") if self._arguments is None else None
            value = given.get(each.name, ABSENT if default is None else default)
            child = Control(f"{group.key}-{at}", (*group.path, each.name), each, "fixed", value)
            children.append(self._editable(child) if at < len(fields) else child)
        return replace(group, kind="group", children=children)

    def _editable(self, control: Control) -> Control:
        own, value = control.field, control.value
        as_json = "" if value is ABSENT else json_text(value)
        if len(as_json) > _LONGEST_EDITABLE:
            return control
        types = set(own.types) - {"null"}
        if types == {"object"}:
            self._left -= 1
            fields = fields_of(self.standalone(own.schema)) if self._left > 0 else []
            fits = len(control.path) <= _DEEPEST_GROUP and 0 < len(fields) <= self._left
            if fits and (value is ABSENT or isinstance(value, dict)):
                return self._group(control, fields)
            simple = None
        elif own.choices or types == {"boolean"}:
            self._options_left -= len(own.choices)
            simple = _choice(control) if self._options_left >= 0 else None
        else:
            simple = _typed(control, types)
        return simple or replace(control, kind="json", texts=[as_json])


def _choice(control: Control) -> Control | None:
    own, value = control.field, control.value
    choices = own.choices or [(True, "Yes"), (False, "No")]
    options = [
        (each, str(title or (each if each and isinstance(each, str) else json_text(each))))
        for each, title in choices
    ]
    is_many = "array" in own.types
    if is_many and not (value is ABSENT or isinstance(value, list)):
        return None
    wanted = [digest(each) for each in ([] if value is ABSENT else value if is_many else [value])]
    chosen = {str(at): digest(each) for at, (each, _) in enumerate(options)}
    chosen = {at: each for at, each in chosen.items() if each in wanted}
    if list(chosen.values()) != wanted:  # Ticks cannot show a stranger, a repeat or an order.
        return None
    return replace(control, kind="many" if is_many else "one", texts=[*chosen], options=options)


def _typed(control: Control, types: set[str]) -> Control | None:
    value, schema = control.value, control.field.schema
    if types & {"array", "object"}:
        return None
    if value is ABSENT:
        text = ""
    elif isinstance(value, str) and (not types or "string" in types):
        text = value
        # An empty text would look like none, and spaces around a line like no spaces.
        if not text or hides_something(text) or ("\n" not in text and text != text.strip()):
            return None
    elif "string" not in types and types & _KINDS_OF_VALUE.get(type(value), set()):
        text = json_text(value)
    else:
        return None
    kind: Kind = "line"
    if not types:
        kind = "any"
    elif schema.get("format") == "date" and _is_date(text):
        kind = "date"
    elif "\n" in text or len(text) > _LONGEST_LINE:
        kind = "text"
    return replace(control, kind=kind, texts=[text])


def _is_date(text: str) -> bool:
    """A date picker silently drops whatever else it is given."""
    try:
        return not text or date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False
