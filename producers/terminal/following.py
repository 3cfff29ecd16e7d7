"""Shows a job's progress and reply, and asks its and its descendants' questions, until it ends."""

from dataclasses import replace
from functools import partial

from holdover.producers.client import Client
from holdover.producers.client.families import until_ended_or_asked
from holdover.producers.client.feeds import outlasting_outages
from holdover.producers.client.following import blocking
from holdover.producers.client.following.follower import Reading
from holdover.producers.terminal.output import say
from holdover.producers.terminal.prompts import prompt_for_answer
from holdover.producers.terminal.replies import ReplyPrinter
from holdover.producers.terminal.timeline import Timeline
from holdover.records import Operation
from holdover.stream_parts import Cursor, CustomPart, EventPart, UpdatePart


def follow(client: Client, operation_id: str, user: str | None) -> Operation:
    """Returns the operation when it ends, or when none of its questions can be answered here."""
    show_news = partial(outlasting_outages, _Display(client, operation_id, user).show_news)
    passed_over: set[str] = set()
    while True:
        operation = until_ended_or_asked(client, operation_id, user, show_news)
        if operation.status.finished:
            show_news()
            return operation
        question = next((q for q in operation.questions if q.question_id not in passed_over), None)
        if question is None:
            return operation
        if not prompt_for_answer(client, question, user):
            passed_over.add(question.question_id)
        say(err=True)


class _Display:
    def __init__(self, client: Client, operation_id: str, user: str | None) -> None:
        self._pages = client.backend.follower.pages
        self._reading = Reading(operation_id, user, until_any_wait=True)
        self._cursor: str | None = None
        self._timeline, self._replies = Timeline(err=True), ReplyPrinter()

    def show_news(self) -> None:
        """Prints new events and tokens until the operation ends, asks or waits."""
        reading = replace(self._reading, after=Cursor.parse(self._cursor))
        for part in blocking.parts_of(self._pages(reading)):
            self._cursor = part.cursor
            if isinstance(part, EventPart):
                self._replies.end_line()
                self._timeline.add(part.event)
            elif not isinstance(part, CustomPart | UpdatePart):
                self._replies.add(part)
