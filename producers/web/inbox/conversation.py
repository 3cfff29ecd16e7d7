"""What was said and done before a question was asked."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from holdover.errors import NotFound, shortened
from holdover.producers.client import Client
from holdover.producers.web.display import json_text
from holdover.records import Entry, Question

_MOST_TURNS = 12
_EARLIER_OPERATIONS = 4
_LONGEST_TURN = 2000
_SPEAKERS = {"user": "User", "assistant": "Agent"}


@dataclass(frozen=True)
class Turn:
    speaker: str
    text: str


def leading_to(question: Question, client: Client, user: str | None) -> list[Turn]:
    """The last few turns. `user` is the operation's, or None for an operator."""
    entries = _entries(question, client, user)
    before = takewhile(lambda entry: entry.question_id != question.question_id, entries)
    turns = [turn for entry in before if (turn := _turn(entry))]
    # An operation's result repeats its last message.
    once = [turn for turn, last in zip(turns, [None, *turns], strict=False) if turn != last]
    return once[-_MOST_TURNS:]


def _entries(question: Question, client: Client, user: str | None) -> Sequence[Entry]:
    """The job's transcript and its thread's last turns, as "Yes, do that" says little alone."""
    name, owner = question.operation_id, question.user
    if thread := client.status(name, user=user).thread:
        with contextlib.suppress(NotFound):  # The thread has continued on another branch.
            earlier = client.list(thread=thread, user=owner, before=name, limit=_EARLIER_OPERATIONS)
            is_long = len(earlier) == _EARLIER_OPERATIONS
            after = f"{earlier[-1].operation_id}:1" if is_long else None
            entries = client.transcript(thread=thread, after=after, user=owner)
            if any(entry.question_id == question.question_id for entry in entries):
                return entries
    return client.transcript(name, user=user)


def _turn(entry: Entry) -> Turn | None:
    if entry.kind == "call" and entry.status in ("returned", "error"):
        result = entry.result if isinstance(entry.result, str) else json_text(entry.result)
        speaker, text = "Tool", f"{entry.tool} {json_text(entry.arguments)}\n→ {result}"
    elif entry.kind == "question" and entry.answer:
        content = json_text(entry.answer["content"]) if entry.answer["content"] else ""
        speaker, text = "Question", f"{entry.text}\n→ {entry.answer['action']} {content}"
    elif entry.kind == "input":
        speaker, text = "User", entry.text or (json_text(entry.value) if entry.value else "")
    elif entry.kind in ("reply", "message", "result"):
        speaker, text = _SPEAKERS.get(entry.role or "assistant", ""), entry.text
    else:
        return None
    return Turn(speaker, shortened(text, _LONGEST_TURN)) if speaker and text else None
