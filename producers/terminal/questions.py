"""Prints a question, with everything that the person would be accepting."""

from collections.abc import Iterator

from holdover.config import Config
from holdover.producers.answers.fields import Field, fields_of
from holdover.producers.answers.messages import details_of, message_of
from holdover.producers.terminal.hints import command_line, quoted
from holdover.producers.terminal.output import Styled, say, say_labelled
from holdover.producers.terminal.text import as_json, local_time
from holdover.records import Question

_MEANINGS = {
    ("reconcile", "done"): "it had its effect: continue without sending it again",
    ("reconcile", "retry"): "it had no effect: send it once more",
    ("reconcile", "fail"): "stop: the operation fails, and nothing is sent",
    ("approval", "accept"): "run it; add argument=value to edit an argument",
    ("approval", "decline"): "do not run it; add reason=... to tell the agent why",
    ("approval", "respond"): "do not run it; the agent gets your message as its result",
    ("url", "accept"): "you agree to visit the address",
    ("form", "decline"): "refuse the request",
    ("form", "cancel"): "dismiss it without choosing",
}
_CONSTRAINTS = (
    "format",
    "pattern",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "items",
    "properties",
    "default",
)


def meaning(question: Question, action: str) -> str | None:
    return _MEANINGS.get((question.request_type, action))


def print_question(question: Question, *, err: bool = False) -> None:
    heading = f"{question.question_id} ({question.request_type})"
    say_labelled("Question", Styled(heading, "yellow", bold=True), err=err)
    say_labelled("Operation", question.operation_id, err=err)
    if message := message_of(question):
        say_labelled("Message", Styled(message, bold=True), err=err)
    for label, value in _details(question):
        say_labelled(label, value, err=err)


def print_answer_commands(config: Config, question: Question, user: str | None = None) -> None:
    if question.request_type == "consent":
        address = f"{config.public_address}/consent/{question.question_id}"
        say(f"  {question.user} gives consent in a browser, logged in at {address}")
    for action in question.actions:
        words = [command_line(config, "answer", question.question_id, action, user=user)]
        fills_in = action == "accept" and question.request_type != "approval"
        schema = question.action_schemas.get(action, question.schema if fills_in else {})
        words += [quoted(f"{field.name}=...") for field in fields_of(schema) if field.required]
        comment = f"  # {said}" if (said := meaning(question, action)) else ""
        say("  ", " ".join(words), Styled(comment, dim=True))


def describe_field(field: Field) -> str:
    facts = [" or ".join(field.types) or "any value", "required" if field.required else "optional"]
    if field.choices:
        listed = (
            as_json(value) + (f" ({title})" if title else "") for value, title in field.choices
        )
        facts.append(f"{'any' if 'array' in field.types else 'one'} of {', '.join(listed)}")
    facts += [
        f"{key} {as_json(field.schema[key])}"
        for key in _CONSTRAINTS
        if key in field.schema and not (key == "items" and field.choices)
    ]
    title = str(field.schema.get("title", ""))
    says_more = title.lower().replace(" ", "_") != field.name.lower()
    about = [each for each in (says_more and title, field.schema.get("description")) if each]
    return ": ".join([f"{field.name} ({'; '.join(facts)})", *map(str, about)])


def _details(question: Question) -> Iterator[tuple[str, str]]:
    if question.tool and question.tool != message_of(question):
        yield "Tool", question.tool
    for name, value in details_of(question).items():
        # A text of several lines, such as a draft, is easier to judge as it will be read.
        is_prose = isinstance(value, str) and "\n" in value
        label = "Argument" if question.tool else "Detail"
        yield label, f"{name} =\n{value}" if is_prose else f"{name} = {as_json(value)}"
    if question.url:
        yield "Address", question.url
    for field in fields_of(question.schema):
        yield "Editable" if question.request_type == "approval" else "Field", describe_field(field)
    if question.approvers:
        yield "Approvers", ", ".join(question.approvers)
    if question.mark_safe:
        yield (
            "Config",
            f"If it is safe to repeat, add these lines, and nobody is asked:\n{question.mark_safe}",
        )
    yield "Expires", local_time(question.expires_at) if question.expires_at else "never"
