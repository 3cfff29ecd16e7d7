"""Waits for a job together with its descendants, whose questions may be what holds it up."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Callable

from holdover.ledger import descendants, views
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.streams import news
from holdover.producers.client.feeds import outlasting_outages
from holdover.producers.client.following import blocking
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.client.sync_client import Client
from holdover.records import Operation, Status

# A descendant's question makes no event in the job's own history.
_LOOK_EVERY_SECONDS = 1


def until_ended_or_asked(
    client: Client, operation_id: str, user: str | None, show_news: Callable[[], None] | None = None
) -> Operation:
    """Waits like `Client.wait`, but also returns for the questions of the job's descendants."""
    backend, began = client.backend, time.monotonic()
    assert isinstance(backend, LedgerBackend)

    async def next_event(seen: int, seconds: float | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await backend.follower.events_after(operation_id, seen, began)

    while True:
        if show_news:
            show_news()
        found = outlasting_outages(lambda: backend.database.read(_look, operation_id, user))
        if isinstance(found, Operation):
            return found
        status, seen, seconds = found
        if status is Status.SUSPENDED or not show_news:  # Otherwise `show_news` does the waiting.
            blocking.result_of(next_event(seen, seconds))


def _look(
    tx: Transaction, operation_id: str, user: str | None
) -> Operation | tuple[Status, int, float | None]:
    """Returns the operation if it has ended or asks.

    Otherwise returns its status, its number of events, and how many seconds to wait for a new event
    before looking again.
    """
    head = news.head(tx, operation_id, user)
    is_parked = head.status in (Status.WAITING, Status.SUSPENDED)
    theirs = descendants.open_questions(tx, operation_id, user) if is_parked else None
    if theirs or head.status.settled:
        operation = views.operation(tx, operation_id, user)
        if operation.status.finished:
            return operation
        if operation.status is head.status and (asked := [*operation.questions, *(theirs or ())]):
            return dataclasses.replace(operation, questions=asked)
    return head.status, head.event_count, None if theirs is None else _LOOK_EVERY_SECONDS
