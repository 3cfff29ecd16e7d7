"""Asks the person at the terminal a question, and sends the answer."""

import contextlib
import os
import select
import sys
import termios
from typing import Any

from holdover.errors import Conflict, Forbidden, InvalidInput, Unavailable
from holdover.producers.answers.field_values import read_value
from holdover.producers.answers.fields import Field, fields_of
from holdover.producers.client import Client
from holdover.producers.terminal.output import Styled, say
from holdover.producers.terminal.questions import describe_field, meaning, print_question
from holdover.producers.terminal.text import as_json
from holdover.records import Question

_LOOK_EVERY_SECONDS = 0.5
_LONGEST_LINE_BYTES = 2**16


class _Closed(Exception):
    """The question was answered elsewhere, withdrawn or asked again while the prompt was open."""


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def prompt_for_answer(client: Client, question: Question, user: str | None = None) -> bool:
    """True once the question is no longer open, whoever closed it.

    False if it stays open, because `user` may not answer it or the input has ended.
    """
    if not question.actions:  # Consent has no actions, because it is given in a browser.
        return False
    # What was typed before the question showed is no answer to it.
    with contextlib.suppress(termios.error, OSError):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    say(err=True)
    print_question(question, err=True)
    try:
        client.question(question.question_id, user=user)
        _Dialogue(client, question, user).hold()
    except Forbidden as refusal:
        _complain(str(refusal))
        return False
    except EOFError:
        say(err=True)
        return False
    except _Closed:
        say(err=True)
        _complain("This question was answered elsewhere, has expired or was withdrawn.")
    except Conflict as refusal:
        _complain(str(refusal))
    return True


class _Dialogue:
    def __init__(self, client: Client, question: Question, user: str | None) -> None:
        self._client, self._question, self._user = client, question, user

    def hold(self) -> None:
        from holdover.producers.answers.rules import schema_for  # jsonschema is slow to load.

        while True:
            choice = self._choose()
            action = "accept" if choice == "edit" else choice
            as_it_stands = choice == "accept" and self._question.request_type == "approval"
            schema = {} if as_it_stands else schema_for(self._question, action)
            if self._fill_in_and_send(action, schema, editing=choice == "edit"):
                return

    def _choose(self) -> str:
        question = self._question
        choices = {action: meaning(question, action) for action in question.actions}
        if question.request_type == "approval":
            # The hints after the semicolon are for the command line.
            choices = {action: said and said.partition(";")[0] for action, said in choices.items()}
            if "accept" in choices and fields_of(question.schema):
                choices["edit"] = "change its arguments, then run it"
        for choice, said in choices.items():
            say("  ", Styled(f"{choice:<9}", bold=True), said or "", err=True)
        while (typed := self._read(f"Answer [{'/'.join(choices)}]").strip().lower()) not in choices:
            _complain(f"Type one of: {', '.join(choices)}.")
        return typed

    def _fill_in_and_send(self, action: str, schema: dict[str, Any], editing: bool) -> bool:
        """Asks for the fields and sends them. Returns False if the person must choose again."""
        content: dict[str, Any] = {}
        wanted = fields = fields_of(schema)
        while True:
            for field in wanted:
                content.pop(field.name, None)
                content |= self._ask_for(field, schema, editing)
            if editing and not self._confirms(content):
                return False
            try:
                self._client.answer(self._question.question_id, action, content, user=self._user)
            except InvalidInput as refusal:
                _complain(str(refusal))
                faulty = {*refusal.fields, *(path.partition(".")[0] for path in refusal.fields)}
                if not (wanted := [field for field in fields if field.name in faulty]):
                    return False
            else:
                return True

    def _ask_for(self, field: Field, schema: dict[str, Any], editing: bool) -> dict[str, Any]:
        say("  ", describe_field(field), err=True)
        default = field.schema.get("default")
        # A default of `true` is often a consent, which Enter alone must not give.
        offers_default = not editing and default is not None and default is not True
        must_type = not editing and not offers_default and (field.required or default is True)
        if editing:
            hint = " [Enter keeps it]"
        elif offers_default:
            hint = f" [{as_json(default)}]"
        else:
            hint = "" if must_type else " [Enter skips it]"
        while True:
            if typed := self._read(f"  {field.name}{hint}"):
                try:
                    return {field.name: read_value(schema, field.name, typed)}
                except InvalidInput as refusal:
                    _complain(str(refusal))
            elif must_type:
                _complain(f"{field.name} needs a value.")
            else:
                return {field.name: default} if offers_default else {}

    def _confirms(self, edits: dict[str, Any]) -> bool:
        say("It would run with: ", as_json(self._question.arguments | edits), err=True)
        while (typed := self._read("Run it [yes/no]").strip().lower()) not in ("yes", "no"):
            _complain("Type yes or no.")
        return typed == "yes"

    def _read(self, prompt: str) -> str:
        say(Styled(f"{prompt}: ", bold=True), err=True, end="")
        while not select.select([sys.stdin], [], [], _LOOK_EVERY_SECONDS)[0]:
            if not self._is_open():
                raise _Closed
        # A terminal gives one line for each read. A buffer would hide the next from `select`.
        if not (line := os.read(sys.stdin.fileno(), _LONGEST_LINE_BYTES)):
            raise EOFError
        return line.decode(sys.stdin.encoding, "replace").rstrip("\r\n")

    def _is_open(self) -> bool:
        try:
            still_open = self._client.status(self._question.operation_id).questions
        except Unavailable:
            return True
        return any(each.question_id == self._question.question_id for each in still_open)


def _complain(message: str) -> None:
    say(Styled(message, "yellow"), err=True)
