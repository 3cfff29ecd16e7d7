"""Shows a submitted job's progress and its reply, and puts its questions, until it ends."""

from functools import partial

from holdover.producers.client import Client
from holdover.producers.client.feeds import outlasting_outages
from holdover.producers.terminal.output import say
from holdover.producers.terminal.prompts import prompt_for_answer
from holdover.producers.terminal.replies import ReplyPrinter
from holdover.producers.terminal.timeline import Timeline
from holdover.records import Operation
from holdover.stream_parts import CustomPart, EventPart, UpdatePart


def follow(client: Client, operation_id: str, user: str | None) -> Operation:
    """Returns a waiting operation if none of its questions can be answered here."""
    show_news = partial(outlasting_outages, _Display(client, operation_id, user).show_news)
    passed_over: set[str] = set()
    while True:
        show_news()
        operation = outlasting_outages(lambda: client.status(operation_id, user=user))
        if operation.status.finished:
            show_news()
            return operation
        if not operation.questions:
            continue
        question = next((q for q in operation.questions if q.question_id not in passed_over), None)
        if question is None:
            return operation
        if not prompt_for_answer(client, question, user):
            passed_over.add(question.question_id)
        say(err=True)


class _Display:
    def __init__(self, client: Client, operation_id: str, user: str | None) -> None:
        self._stream = partial(client.stream, operation_id, user=user)
        self._cursor: str | None = None
        self._timeline, self._replies = Timeline(err=True), ReplyPrinter()

    def show_news(self) -> None:
        """Until the operation ends or asks."""
        for part in self._stream(after=self._cursor):
            self._cursor = part.cursor
            if isinstance(part, EventPart):
                self._replies.end_line()
                self._timeline.add(part.event)
            elif not isinstance(part, CustomPart | UpdatePart):
                self._replies.add(part)
