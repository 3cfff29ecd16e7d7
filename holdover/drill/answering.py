"""Answers the questions that the drilled job would ask even with no crash."""

from collections.abc import Sequence

from holdover.errors import HoldoverError, InvalidInput
from holdover.producers.answers.field_values import read_words
from holdover.producers.answers.fields import fields_of
from holdover.producers.client import Client
from holdover.producers.terminal.prompts import is_interactive, prompt_for_answer
from holdover.records import Question


def answer(given: Sequence[str], client: Client, question: Question) -> None:
    """Accept, with those of the `FIELD=VALUE` words that a form asks for. Or ask the terminal."""
    schema = {} if question.request_type == "approval" else question.schema
    names = {field.name for field in fields_of(schema)}
    words = [word for word in given if word.partition("=")[0].removesuffix(":") in names]
    try:
        client.answer(question.question_id, "accept", read_words(schema, words))
    except InvalidInput as refusal:
        if not (is_interactive() and prompt_for_answer(client, question)):
            faults = "; ".join(f"{name} {fault}" for name, fault in refusal.fields.items())
            raise HoldoverError(
                f"The job asks {question.message!r}, and the drill has no answer "
                f"({faults or refusal}). Give one with --answer FIELD=VALUE."
            ) from None
