"""Accepts jobs. The same job again is the same operation; another job under its ID is refused."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from sqlalchemy import select

from holdover.digest import digest
from holdover.errors import Conflict, Forbidden
from holdover.ledger.lifecycle import UNFINISHED
from holdover.ledger.tables import events, inputs, operations, threads
from holdover.ledger.transaction import Message, Transaction
from holdover.records import Status

_JOBS_PER_STATEMENT = 500
# Sweepers publish the rest as the queue drains, which keeps a large submit quick.
_PUBLISHED_AT_ONCE = 1000


@dataclass(frozen=True)
class Submission:
    operation_id: str
    agent: str
    input: dict[str, Any]
    user: str | None = None
    thread: str | None = None
    context: dict[str, Any] | None = None

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.agent, self.thread, self.input, self.context or None)


def submit(tx: Transaction, jobs: Iterable[Submission]) -> int:
    """Queue all the jobs or none. Returns how many were new."""
    remaining, created = iter(jobs), 0
    if remaining is jobs:  # The transaction may be tried again, and would find them half read.
        raise TypeError("The jobs must be readable twice: pass a list, not an iterator.")
    while chunk := list(islice(remaining, _JOBS_PER_STATEMENT)):
        created += _submit_chunk(tx, chunk)
    return created


def _submit_chunk(tx: Transaction, jobs: Sequence[Submission]) -> int:
    busy_threads = _own_threads(tx, jobs)
    known = _existing(tx, jobs)
    new: dict[str, Submission] = {}
    rows = []
    for job in jobs:
        if job.operation_id in known:
            continue
        known[job.operation_id] = (job.user, job.fingerprint)
        new[job.operation_id] = job
        due = job.thread not in busy_threads
        published = due and len(tx.messages) < _PUBLISHED_AT_ONCE
        rows.append(_row(tx, job, due=due, published=published))
        if published:
            tx.messages.append(Message(job.operation_id, "run"))
        if job.thread is not None:
            busy_threads.add(job.thread)
    created: Sequence[str] = []
    if rows:
        insert = tx.insert_new(operations).returning(operations.c.operation_id)
        created = tx.execute(insert, rows).scalars().all()
    if len(created) < len(rows):  # Another producer was quicker.
        known = _existing(tx, jobs)
    for job in jobs:
        _check_same(job, *known[job.operation_id])
    for operation_id in created:
        job = new[operation_id]
        data = {"status": Status.QUEUED, "agent": job.agent, "user": job.user}
        tx.insert(inputs, operation_id=operation_id, input=job.input, context=job.context)
        tx.insert(
            events, operation_id=operation_id, number=1, at=tx.now, kind="submitted", data=data
        )
    return len(created)


def _existing(tx: Transaction, jobs: Sequence[Submission]) -> dict[str, tuple[str | None, str]]:
    found = select(operations.c.operation_id, operations.c.user, operations.c.digest).where(
        operations.c.operation_id.in_([job.operation_id for job in jobs])
    )
    return {row.operation_id: (row.user, row.digest) for row in tx.execute(found)}


def _check_same(job: Submission, user: str | None, fingerprint: str) -> None:
    if user != job.user:
        raise Forbidden(
            f"The operation ID {job.operation_id!r} belongs to another user. Choose another ID."
        )
    if fingerprint != job.fingerprint:
        raise Conflict(
            f"Operation {job.operation_id!r} exists with another agent, thread, input or context. "
            "Choose another ID for this job."
        )


def _own_threads(tx: Transaction, jobs: Sequence[Submission]) -> set[str]:
    """Create or lock the jobs' threads. Returns those that have an unfinished operation."""
    threaded = [job for job in jobs if job.thread is not None]
    if not threaded:
        return set()
    names = [job.thread for job in threaded]
    tx.execute(
        tx.insert_new(threads),
        [{"thread": job.thread, "agent": job.agent, "user": job.user} for job in threaded],
    )
    locked = select(threads).where(threads.c.thread.in_(names)).order_by(threads.c.thread)
    owners = {row.thread: row for row in tx.execute(locked.with_for_update(key_share=True))}
    for job in threaded:
        owner = owners[job.thread]
        if owner.user != job.user:
            raise Forbidden(f"The thread {job.thread!r} belongs to another user. Choose another.")
        if owner.agent != job.agent:
            raise Conflict(
                f"The thread {job.thread!r} is a conversation with the agent {owner.agent!r}. "
                f"Choose another thread for {job.agent!r}."
            )
    busy = select(operations.c.thread).where(
        operations.c.thread.in_(names), operations.c.status.in_(UNFINISHED)
    )
    return set(tx.execute(busy.distinct()).scalars())


def _row(tx: Transaction, job: Submission, *, due: bool, published: bool) -> dict[str, Any]:
    return {
        "operation_id": job.operation_id,
        "agent": job.agent,
        "user": job.user,
        "thread": job.thread,
        "thread_id": job.thread or str(uuid.uuid4()),
        "digest": job.fingerprint,
        "status": Status.QUEUED,
        "queue": "run",
        "due_at": tx.now if due else None,
        "published_at": tx.now if published else None,
        "token": 0,
        "resumed_token": 0,
        "event_count": 1,
        "deaths": 0,
        "failures": 0,
        "model_calls": 0,
        "input_tokens": 0,
        "output_tokens": 0,
        "created_at": tx.now,
        "updated_at": tx.now,
    }
