"""The headings, labels and hints of a question's card."""

import re
import unicodedata
from collections import Counter
from typing import Any

from holdover.ledger.questions.closures import Closure
from holdover.producers.answers import labels
from holdover.producers.answers.messages import details_of, message_of
from holdover.producers.web.display import hidden_in, json_text, with_moments
from holdover.producers.web.inbox.controls import ABSENT, Control
from holdover.records import Question

__all__ = ["details_of", "with_moments"]  # The templates use these.

_LONGEST_HEADING = 160
_LONGEST_SUMMARY = 200
_MOST_CHARACTERS_NAMED = 5
# Holdover's own messages continue after their question, on the same line.
_OPENING_QUESTION = re.compile(r"[^\n?]+\?(?= )")
_REPLY = labels.Choice("Reply", "The agent gets your message.")
_FORMATS = {
    "date": "Such as 2027-01-31.",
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
    message = message_of(question).strip()
    is_about_a_call = question.request_type in ("approval", "reconcile")
    opening = is_about_a_call and _OPENING_QUESTION.match(message)
    first = opening[0] if opening else message.partition("\n")[0]
    if not first or len(first) > _LONGEST_HEADING:
        return f"A question from {question.agent}", message
    return first, message.removeprefix(first).strip()


def summary(question: Question, closure: Closure | None = None) -> str:
    """One line that tells a question from its neighbours, with its answer if it has one."""
    given = details_of(question) | (closure.content or {} if closure else {})
    details = (f"{name}: {_plain(value)}" for name, value in given.items())
    parts = [heading_and_rest(question)[1], question.url, *details]
    # Its explanation is the same every time, apart from a timestamp.
    if question.request_type == "reconcile":
        del parts[0]
    line = " · ".join(part[:_LONGEST_SUMMARY] for part in parts if part)
    return " ".join(line[:_LONGEST_SUMMARY].split()) + "…" * (len(line) > _LONGEST_SUMMARY)


def choice(question: Question, action: str) -> labels.Choice:
    if not _is_reply(question, action):
        return labels.choice(question.request_type, action)
    return labels.choice("approval", "respond") if "accept" in question.actions else _REPLY


def offered(question: Question) -> list[str]:
    """The actions that get a button. Of two ways to reply, one is enough."""
    is_twice = "respond" in question.actions and _is_reply(question, "decline")
    actions = [action for action in question.actions if not (is_twice and action == "decline")]
    return actions if "accept" in actions else sorted(actions, key=lambda each: each != "respond")


def main_action(question: Question) -> str | None:
    """The action whose fields are shown without a click."""
    fitting = (each for each in offered(question) if each == "accept" or _is_reply(question, each))
    return next(fitting, None)


def _is_reply(question: Question, action: str) -> bool:
    """Whether the action sends a reply. A review that cannot be rejected replies by `decline`."""
    needs_words = "required" in question.action_schemas.get(action, {})
    return question.request_type == "approval" and action != "accept" and needs_words


def _plain(value: Any) -> str:
    return (
        value if isinstance(value, str) and value and value == value.strip() else json_text(value)
    )


def label(control: Control, is_argument: bool) -> str:
    """A control's label. An argument has the name that the tool gets, whatever its title is."""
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
            "Written as JSON, in quotes, so that hidden characters show."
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


def placeholder(control: Control) -> str:
    """What the control stands for while it is empty."""
    value = control.emptied if any(control.texts) else control.value
    return "None" if value is None else "Empty text" if value == "" else ""


def unseen(control: Control) -> str:
    """Describes the hidden characters and white space in a control's initial text."""
    if control.kind == "json" or control.options or not isinstance(control.value, str):
        return ""
    text = control.value.replace("\r\n", "\n")
    counted = Counter(hidden_in(text))
    parts = [
        f"U+{ord(each):04X} {unicodedata.name(each, '').lower()}".strip()
        + (f" ({count} times)" if count > 1 else "")
        for each, count in counted.most_common(_MOST_CHARACTERS_NAMED)
    ]
    parts += ["other hidden characters"] * (len(counted) > _MOST_CHARACTERS_NAMED)
    if "\n" not in text.strip():  # Spaces matter around a name or a code, but not around a draft.
        ends = {"start": text[:1], "end": text[-1:]}
        parts += [f"white space at its {end}" for end, each in ends.items() if each.isspace()]
    return f"As it was given, it holds {', '.join(parts)}." if parts else ""
