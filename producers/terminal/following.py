"""Shows a submitted job's progress, and puts its questions, until it ends."""

from holdover.producers.client import Client
from holdover.producers.client.feeds import EventFeed
from holdover.producers.terminal.output import say
from holdover.producers.terminal.prompts import prompt_for_answer
from holdover.producers.terminal.timeline import Timeline
from holdover.records import Operation


def follow(client: Client, operation_id: str, user: str | None) -> Operation:
    """Returns a waiting operation if none of its questions can be answered here."""
    feed, timeline = EventFeed(client, operation_id, user), Timeline(err=True)
    passed_over: set[str] = set()
    while True:
        for event in feed.until(lambda status: status.settled):
            timeline.add(event)
        operation = client.status(operation_id, user=user)
        if operation.status.finished:
            for event in feed.until(lambda status: True):
                timeline.add(event)
            return operation
        if not operation.questions:
            continue
        question = next((q for q in operation.questions if q.question_id not in passed_over), None)
        if question is None:
            return operation
        if not prompt_for_answer(client, question, user):
            passed_over.add(question.question_id)
        say(err=True)
