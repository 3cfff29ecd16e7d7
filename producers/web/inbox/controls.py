"""Chooses the controls of a form from a schema.

A control begins with text that a browser sends back unchanged, but for its line endings. A value
for which there is no such plain text is written as JSON. So "untouched" can be told by comparing
texts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from holdover.digest import digest
from holdover.producers.answers.fields import Field, Schema, fields_of
from holdover.producers.web.display import fits_a_field, json_text
from holdover.schemas import moved

Kind = Literal["line", "date", "text", "any", "json", "one", "many", "group", "fixed"]

ABSENT: Any = object()

_DEEPEST_GROUP = 3
# A schema that refers to itself would otherwise unfold without end.
_MOST_CONTROLS = 200
_MOST_FIELDS = 500
_MOST_OPTIONS = 5000
# A phone shows this many characters without scrolling.
_LONGEST_LINE = 28
# Escaped, a longer text could pass the limit of a form's field.
_LONGEST_EDITABLE = 80_000
_ONE_LINE_FORMATS = ("date", "date-time", "time", "duration", "email", "uri", "uuid")
_KINDS_OF_VALUE = {str: {"string"}, int: {"integer", "number"}, float: {"number"}}


@dataclass(frozen=True)
class Control:
    # This is the control's name in the form. It is made of positions, because a field's own name
    # may hold any character.
    key: str
    path: tuple[str, ...]
    field: Field
    kind: Kind
    # This is the control's value while it is untouched, or ABSENT.
    value: Any
    # The browser sends these for an untouched control: one text, or the chosen options' positions.
    texts: Sequence[str] = ()
    options: Sequence[tuple[Any, str]] = ()
    children: Sequence["Control"] = ()

    @property
    def emptied(self) -> Any:
        """The control's value once the person has cleared it, or ABSENT."""
        types = self.field.types
        if self.kind == "many":
            return []
        if "null" in types:
            return None
        if "string" in types or (not types and isinstance(self.value, str)):
            return ABSENT if _is_one_line(self.field) else ""
        return [] if types == ["array"] else ABSENT


class Builder:
    """Builds a form's controls. They start with `arguments`, or else with the fields' defaults."""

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
            return self._group(editor, [] if is_too_wide else fields, False)
        if is_too_wide or (not fields and self._root.get("additionalProperties")):
            return Control(key, (), whole, "json", {}, ["{}"])
        return self._group(Control(key, (), whole, "group", ABSENT), fields, True)

    def standalone(self, part: Schema) -> Schema:
        """A part of the schema, with all that its references lead to."""
        return part | {"root": self._root}

    def _group(self, group: Control, fields: list[Field], prefills: bool) -> Control:
        """Builds a group's controls.

        Defaults are prefilled only if the group is sure to be sent.
        """
        self._left -= len(fields)
        given = group.value if isinstance(group.value, dict) else {}
        listed = {each.name for each in fields}
        unlisted = [name for name in given if name not in listed]
        children = []
        for at, each in enumerate(fields + [Field(name, False, [], [], {}) for name in unlisted]):
            default = each.schema.get("default") if prefills else None
            value = given.get(each.name, ABSENT if default is None else default)
            child = Control(f"{group.key}-{at}", (*group.path, each.name), each, "fixed", value)
            children.append(self._editable(child, prefills) if at < len(fields) else child)
        return replace(group, kind="group", children=children)

    def _editable(self, control: Control, prefills: bool) -> Control:
        own, value = control.field, control.value
        as_json = "" if value is ABSENT else json_text(value)
        if len(as_json) > _LONGEST_EDITABLE:
            return control
        types = set(own.types) - {"null"}
        if types == {"object"}:
            self._left -= 1
            fields = fields_of(self.standalone(own.schema)) if self._left > 0 else []
            fits = len(control.path) <= _DEEPEST_GROUP and 0 < len(fields) <= self._left
            if fits and (_is_blank(value) or isinstance(value, dict)):
                return self._group(control, fields, prefills and own.required and value is ABSENT)
            simple = None
        elif own.choices or types == {"boolean"}:
            self._options_left -= len(own.choices)
            simple = _choice(control) if self._options_left >= 0 else None
        else:
            simple = _typed(control, types)
        return simple or replace(control, kind="json", texts=[as_json])


def _choice(control: Control) -> Control | None:
    own, value = control.field, control.value
    is_many = "array" in own.types
    choices = own.choices or [(True, "Yes"), (False, "No")]
    # Where leaving it unset is possible, that is the plainer way to say nothing.
    offers_null = "null" in own.types and not is_many and (own.required or value is not ABSENT)
    if (offers_null or (value is None and not is_many)) and None not in [c for c, _ in choices]:
        choices = [*choices, (None, "None")]
    options = [
        (each, str(title or (each if each and isinstance(each, str) else json_text(each))))
        for each, title in choices
    ]
    if is_many and not (_is_blank(value) or isinstance(value, list)):
        return None
    values = [] if value is ABSENT else value or [] if is_many else [value]
    positions = {digest(each): at for at, (each, _) in enumerate(options)}
    chosen = [positions[key] for key in dict.fromkeys(map(digest, values)) if key in positions]
    if len(chosen) != len(values):  # Checkboxes cannot show an unlisted or repeated value.
        return None
    # The ticked options trade places, so that they stand in the value's order.
    traded = dict(zip(sorted(chosen), chosen, strict=True))
    options = [options[traded.get(at, at)] for at in range(len(options))]
    texts = [str(at) for at in traded]
    return replace(control, kind="many" if is_many else "one", texts=texts, options=options)


def _typed(control: Control, types: set[str]) -> Control | None:
    value, takes_text = control.value, not types or "string" in types
    if types & {"array", "object"}:
        return None
    if _is_blank(value):
        text = ""
    elif isinstance(value, str) and takes_text and fits_a_field(value):
        text = value.replace("\r\n", "\n")
    elif not takes_text and types & _KINDS_OF_VALUE.get(type(value), set()) - {"string"}:
        text = json_text(value)
    else:
        return None
    # A field of one line would swallow the line breaks of whatever is pasted into it.
    kind: Kind = "text" if types else "any"
    is_short = "\n" not in text and len(text) <= _LONGEST_LINE
    if types and is_short and (not takes_text or _is_one_line(control.field)):
        kind = "date" if control.field.schema.get("format") == "date" else "line"
    return replace(control, kind=kind, texts=[text])


def _is_blank(value: Any) -> bool:
    return value is ABSENT or value is None


def _is_one_line(field: Field) -> bool:
    return field.schema.get("format") in _ONE_LINE_FORMATS
