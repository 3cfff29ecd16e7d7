"""The headings, labels and hints of a question's card."""

from holdover.producers.web.display import json_text
from holdover.producers.web.inbox.controls import ABSENT, Control
from holdover.records import Question

_LONGEST_HEADING = 160
_FORMATS = {
    "date-time": "Such as 2027-01-31T09:00:00Z.",
    "time": "Such as 09:00:00Z.",
    "email": "An email address.",
    "uri": "An address, such as https://example.com.",
}
_BOUNDS = {
    "minimum": "At least {}.",
    "exclusiveMinimum": "More than {}.",
    "maximum": "At most {}.",
    "exclusiveMaximum": "Less than {}.",
    "minLength": "At least {} characters.",
    "maxLength": "At most {} characters.",
    "minItems": "At least {}.",
    "maxItems": "At most {}.",
}


def heading_and_rest(question: Question) -> tuple[str, str]:
    first, _, rest = question.message.strip().partition("\n")
    if question.request_type == "reconcile":
        first, mark, rest = question.message.partition("?")
        first += mark
    if not first or len(first) > _LONGEST_HEADING:
        return f"A question from {question.agent}", question.message
    return first, rest.strip()


def label(control: Control, is_argument: bool) -> str:
    """An argument goes by the name that the tool will get, whatever its schema calls it."""
    own = control.field
    if is_argument:
        return own.name
    title = own.schema.get("title")
    # A field without a title inherits that of its first choice.
    if title and title not in [each for _, each in own.choices]:
        return str(title)
    return own.name[:1].upper() + own.name[1:].replace("_", " ")


def hint(control: Control) -> str:
    schema = control.field.schema
    parts = [str(schema.get("description") or "")]
    if control.kind == "json":
        is_text = isinstance(control.value, str)
        example = ', such as ["a", "b"]' if "array" in control.field.types else ""
        parts.append(
            "Written as JSON, so that spaces and hidden characters show."
            if is_text
            else f"Written as JSON{example if control.value is ABSENT else ''}."
        )
    parts.append(_FORMATS.get(str(schema.get("format")), ""))
    parts += [
        words.format(json_text(schema[key]))
        for key, words in _BOUNDS.items()
        if key in schema and (key, schema[key]) != ("minLength", 1)
    ]
    if control.value is ABSENT and schema.get("default") is not None:
        parts.append(f"If not set: {json_text(schema['default'])}.")
    return " ".join(filter(None, parts))
