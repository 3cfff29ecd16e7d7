"""The commands that show questions and answer them."""

from typing import Annotated

import typer

from holdover.producers.answers.field_values import read_words
from holdover.producers.client import Client
from holdover.producers.terminal.operations import print_change
from holdover.producers.terminal.options import ConfigOption, JsonOption, LimitOption, UserOption
from holdover.producers.terminal.output import print_json, say
from holdover.producers.terminal.questions import print_answer_commands, print_question
from holdover.producers.terminal.unserved import warn_if_no_worker


def questions(
    limit: LimitOption = 50,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show the open questions, oldest first, and how to answer them."""
    with Client(config) as client:
        found = list(client.questions(user=user, limit=limit))
    if as_json:
        print_json(found)
        return
    if not found:
        say("No question is open." if user is None else f"No question is open for {user}.")
    for index, question in enumerate(found):
        if index:
            say()
        print_question(question)
        print_answer_commands(client.config, question, user)
    if len(found) == limit:
        say(f"These are the oldest {limit}. Raise --limit to see any others.", err=True)


def answer(
    question_id: Annotated[
        str, typer.Argument(metavar="QUESTION_ID", help="As `holdover questions` shows it.")
    ],
    action: Annotated[
        str,
        typer.Argument(metavar="ACTION", help="accept, decline or cancel; or done, retry or fail."),
    ],
    fields: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FIELD=VALUE",
            help="A field, typed by the question's schema. FIELD:=JSON gives any value.",
        ),
    ] = None,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Answer a question."""
    from holdover.producers.answers.rules import schema_for

    with Client(config) as client:
        question = client.question(question_id, user=user)
        content = read_words(schema_for(question, action), fields or [])
        client.answer(question_id, action, content, user=user)
        operation = client.status(question.operation_id)
        warn_if_no_worker(client, operation)
    if as_json:
        # The rest of the operation is left out, because an approver may not be allowed to see it.
        given = {"question_id": question_id, "action": action, "content": content}
        print_json(given | {"operation_id": operation.operation_id, "status": operation.status})
    else:
        print_change(f"Answered {question_id} with {action}. ", operation)
