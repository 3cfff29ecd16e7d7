"""Accepts jobs. The same job again is the same operation; another job under its ID is refused."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, cached_property
from itertools import islice
from typing import Any

from sqlalchemy import Executable, Select, bindparam, func, select, text

from holdover.digest import digest
from holdover.errors import Conflict, Forbidden, HoldoverError, InvalidInput
from holdover.labels import Labels, as_texts
from holdover.ledger import lifecycle, queues
from holdover.ledger.fleet import workers
from holdover.ledger.limits.lines import lines_of
from holdover.ledger.requests import backlog
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.sql import bulk, name_lists
from holdover.ledger.sql.tables import (
    events,
    inputs,
    json_text,
    labels,
    operations,
    pruned_threads,
    threads,
)
from holdover.ledger.sql.transaction import Locked, Message, Transaction
from holdover.records import EventKind, Status

_JOBS_PER_STATEMENT = 1000
# Sweepers publish the rest as the queue drains, which keeps a large submit quick.
_PUBLISHED_AT_ONCE = 1000
_IS_PRUNED = select(pruned_threads).filter_by(thread=bindparam("thread"))

# By operation ID, the user and the fingerprint. By thread, the user and the agent.
_Owner = tuple[str | None, str]
_Owners = dict[str, _Owner]


@dataclass(frozen=True)
class Timing:
    """A job's start and deadline.

    A span counts from the submit, or for the deadline from a later start.
    """

    start: datetime | timedelta | None
    deadline: datetime | timedelta | None

    def resolved(self, now: datetime) -> tuple[datetime | None, datetime | None]:
        start = now + self.start if isinstance(self.start, timedelta) else self.start
        begins = max(now, start or now)
        deadline = begins + self.deadline if isinstance(self.deadline, timedelta) else self.deadline
        if deadline is not None and deadline <= begins:
            raise InvalidInput("The deadline passes before the job can start. Choose a later one.")
        return start, deadline


@dataclass(frozen=True)
class Submission:
    operation_id: str
    agent: str
    input: dict[str, Any]
    user: str | None = None
    thread: str | None = None
    context: dict[str, Any] | None = None
    # The timing is no part of the fingerprint, as a span means another time at each submit.
    timing: Timing | None = None
    # Nor is the trace. The operation stays in the trace of its first submit.
    traceparent: str | None = None
    # Nor are the labels and `stream`, which also stay as they were first submitted.
    labels: Labels | None = None
    stream: bool = False
    # Who submits it, if that is known: the holder of a key or a login, or the operator.
    by: str | None = None
    # A fork sets these two. It shares the old operation's checkpoints, but not its fingerprint.
    thread_id: str | None = None
    own_fingerprint: str | None = None
    # A job of the Agent Server's API has these. That API decides who may use a thread.
    run_settings: dict[str, Any] | None = None
    open_runs: dict[str, bool] | None = None

    @cached_property
    def fingerprint(self) -> str:
        return self.own_fingerprint or digest(
            self.agent, self.thread, self.input, self.context or None
        )


def submit(
    tx: Transaction,
    jobs: Iterable[Submission],
    progress: Callable[[int], None] | None = None,
    limit: BacklogLimit | None = None,
) -> int:
    """Queue all the jobs or none. Returns how many were new. A refusal has the job's `index`."""
    if iter(jobs) is jobs:  # The transaction may be tried again, and would find them half read.
        raise TypeError("The jobs must be readable twice: pass a list, not an iterator.")
    created = 0
    for start, chunk in _chunks(jobs):
        created += _submit_chunk(tx, start, chunk)
        if progress:
            progress(start + len(chunk))
    workers.make_up_for_wait(tx)
    if created:
        backlog.enforce(tx, limit)
    return created


def append(tx: Transaction, job: Submission, *, is_first: bool) -> Locked:
    """Queue a job under a new ID.

    The caller has locked its thread, and checked who may use that.
    """
    if tx.execute(_IS_PRUNED, {"thread": job.thread}).first():
        raise _pruned(str(job.thread))
    if not _insert_operations(tx, [job], set() if is_first else {str(job.thread)}):
        raise Conflict(f"Operation {job.operation_id!r} exists already.")
    operation = tx.operation(job.operation_id)
    _insert_details(tx, [job])
    return operation


def put_last(tx: Transaction, operation: Locked) -> None:
    """Give an operation the next number.

    It must have no labels, and no fork or restore may refer to its number.
    """
    following: Any = select(func.max(operations.c.number) + 1).scalar_subquery().correlate(None)
    if tx.connection.dialect.name == "postgresql":
        following = text("DEFAULT")
    its = (
        operations.update().filter_by(operation_id=operation.operation_id).values(number=following)
    )
    operation.number = tx.execute(its.returning(operations.c.number)).scalar_one()


def count_new(
    tx: Transaction, jobs: Sequence[Submission], limit: BacklogLimit | None = None
) -> int:
    """Refuse what `submit` would, as far as that can be seen without a write or a lock."""
    new = 0
    for start, chunk in _chunks(jobs):
        known, owners = _existing(tx, chunk), _thread_owners(tx, _threads_of(tx, chunk))
        _check_all(start, chunk, known, owners)
        _refuse_pruned_threads(tx, start, chunk, known)
        new += sum(job.operation_id not in known for job in chunk)
    if new and limit:
        backlog.require_room(tx, limit, new)
    return new


def exists(tx: Transaction, operation_id: str, user: str | None, fingerprint: str) -> bool:
    """Whether this job has been submitted. Raises if another job has its ID."""
    found = select(operations.c.user, operations.c.digest).filter_by(operation_id=operation_id)
    if row := tx.execute(found).first():
        _check_same(operation_id, (user, fingerprint), (row.user, row.digest))
    return row is not None


def replace(tx: Transaction, job: Submission, limit: BacklogLimit | None = None) -> None:
    """Queue the job and, only if it is new, cancel what is unfinished on its thread."""
    others = select(operations.c.operation_id).where(
        operations.c.thread == job.thread,
        operations.c.thread.is_not(None),
        operations.c.user.is_not_distinct_from(job.user),
        lifecycle.IS_UNFINISHED,
        operations.c.operation_id != job.operation_id,
    )
    # Operations are locked before their thread, as a worker does, to avoid a deadlock.
    tx.lock(tx.execute(others).scalars())
    if not submit(tx, [job]):
        return
    # The list is complete only under the thread's lock.
    unfinished = tx.lock(tx.execute(others.order_by(operations.c.number)).scalars())
    lifecycle.cancel_each(tx, unfinished, user=job.user, replaced_by=job.operation_id)
    backlog.enforce(tx, limit)


def _chunks(jobs: Iterable[Submission]) -> Iterator[tuple[int, list[Submission]]]:
    remaining, start = iter(jobs), 0
    while chunk := list(islice(remaining, _JOBS_PER_STATEMENT)):
        yield start, chunk
        start += len(chunk)


def _submit_chunk(tx: Transaction, start: int, jobs: Sequence[Submission]) -> int:
    owners, busy_threads = _lock_threads(tx, jobs)
    known = _existing(tx, jobs)
    _refuse_pruned_threads(tx, start, jobs, known)
    new: dict[str, Submission] = {}
    for job in jobs:
        if job.operation_id not in known:
            known[job.operation_id] = (job.user, job.fingerprint)
            new[job.operation_id] = job
    created = _insert_operations(tx, new.values(), busy_threads)
    if len(created) < len(new):  # Another producer was quicker.
        known = _existing(tx, jobs)
    _check_all(start, jobs, known, owners)
    if created:
        _insert_details(tx, [new[operation_id] for operation_id in created])
    return len(created)


def _existing(tx: Transaction, jobs: Sequence[Submission]) -> _Owners:
    names = json.dumps([job.operation_id for job in jobs])
    found = tx.execute(_owners_of_named(tx.connection.dialect.name), {"names": names})
    return {name: (user, fingerprint) for name, user, fingerprint in found}


@cache
def _owners_of_named(dialect: str) -> Executable:
    named = name_lists.in_json(dialect, operations.c.operation_id)
    return select(*operations.c["operation_id", "user", "digest"]).where(named)


def _check_all(start: int, jobs: Sequence[Submission], known: _Owners, owners: _Owners) -> None:
    for index, job in enumerate(jobs, start):
        try:
            if job.thread is not None and job.thread in owners and job.open_runs is None:
                check_thread(job, *owners[job.thread])
            if job.operation_id in known:
                _check_same(job.operation_id, (job.user, job.fingerprint), known[job.operation_id])
        except HoldoverError as refusal:
            refusal.index = index
            raise


def _refuse_pruned_threads(
    tx: Transaction, start: int, jobs: Sequence[Submission], known: _Owners
) -> None:
    """Refuse jobs on pruned threads, where the agent would answer as if nothing had been said."""
    names = {job.thread for job in jobs if job.thread and job.operation_id not in known}
    if not names:
        return
    found = select(pruned_threads).where(bulk.among(tx, pruned_threads.c.thread, names))
    pruned = set(tx.execute(found).scalars())
    for index, job in enumerate(jobs, start):
        if job.thread in pruned and job.operation_id not in known:
            refusal = _pruned(str(job.thread))
            refusal.index = index
            raise refusal


def _pruned(thread: str) -> Conflict:
    return Conflict(
        f"The thread {thread!r} was pruned, and its conversation is gone. Choose another thread."
    )


def _check_same(operation_id: str, given: _Owner, stored: _Owner) -> None:
    if given[0] != stored[0]:
        raise Forbidden(
            f"The operation ID {operation_id!r} belongs to another user. Choose another ID."
        )
    if given != stored:
        raise Conflict(
            f"Operation {operation_id!r} exists with another agent, thread, input or context. "
            "Choose another ID for this job."
        )


def check_thread(job: Submission, user: str | None, agent: str) -> None:
    """Refuse a job that does not fit the user and the agent that its thread began with."""
    if user != job.user:
        raise Forbidden(f"The thread {job.thread!r} belongs to another user. Choose another.")
    if agent not in (job.agent, ""):  # The Agent Server's API makes threads before any job.
        raise Conflict(
            f"The thread {job.thread!r} is a conversation with the agent {agent!r}. "
            f"Choose another thread for {job.agent!r}."
        )


def _threads_of(tx: Transaction, jobs: Sequence[Submission]) -> Select[*tuple[Any, ...]]:
    names = {job.thread for job in jobs if job.thread is not None}
    return select(threads).where(bulk.among(tx, threads.c.thread, names)).order_by(threads.c.thread)


def _thread_owners(tx: Transaction, wanted: Select[*tuple[Any, ...]]) -> _Owners:
    return {thread: (user, agent) for thread, agent, user in tx.execute(wanted)}


def _lock_threads(tx: Transaction, jobs: Sequence[Submission]) -> tuple[_Owners, set[str]]:
    """Create or lock the jobs' threads. Returns their owners, and those with unfinished work."""
    rows = [(job.thread, job.agent, job.user) for job in jobs if job.thread is not None]
    if not rows:
        return {}, set()
    bulk.insert_new(tx, threads, ["thread", "agent", "user"], rows, {})
    owners = _thread_owners(tx, _threads_of(tx, jobs).with_for_update(key_share=True))
    among_them = bulk.among(tx, operations.c.thread, owners)
    busy = select(operations.c.thread).where(among_them, lifecycle.IS_UNFINISHED).distinct()
    return owners, set(tx.execute(busy).scalars())


def _insert_operations(
    tx: Transaction, jobs: Iterable[Submission], busy_threads: set[str]
) -> list[str]:
    columns = ["operation_id", "agent", "user", "thread", "thread_id", "digest", "open_runs"]
    rows, due = [], []
    # Jobs with a timing or a limit need more than a message, and are made due one by one.
    particular: dict[str, tuple[Timing | None, bool]] = {}
    for job in jobs:
        thread_id = job.thread or job.thread_id or str(uuid.uuid4())
        names = job.operation_id, job.agent, job.user, job.thread, thread_id
        rows.append((*names, job.fingerprint, json_text(job.open_runs)))
        is_first = job.thread not in busy_threads
        if job.timing or lines_of(tx).of_job(job.agent, job.user):
            particular[job.operation_id] = job.timing, is_first
        elif is_first:
            due.append(job.operation_id)
        if job.thread is not None:
            busy_threads.add(job.thread)
    if not rows:
        return []
    published = due[: max(0, _PUBLISHED_AT_ONCE - len(tx.messages))]
    tx.messages += [Message(operation_id, queues.RUN) for operation_id in published]
    counters = ["token", "resumed_token", "deaths", "failures"]
    counters += ["model_calls", "input_tokens", "output_tokens"]
    shared: dict[str, Any] = dict.fromkeys(counters, 0) | {
        "status": Status.QUEUED.value,
        "queue": queues.RUN,
        "event_count": 1,
        "created_at": tx.now,
        "updated_at": tx.now,
    }
    # In most submits every job is due and published, which needs no second statement.
    marks = {"due_at": due, "published_at": published}
    alike = {name: tx.now for name, marked in marks.items() if len(marked) == len(rows)}
    created = bulk.insert_new(tx, operations, columns, rows, shared | alike)
    for name, marked in marks.items():
        if name not in alike and (ours := set(marked).intersection(created)):
            chosen = operations.update().where(bulk.among(tx, operations.c.operation_id, ours))
            tx.execute(chosen.values({name: tx.now}))
    for operation in tx.lock(name for name in created if name in particular):
        timing, is_first = particular[operation.operation_id]
        if timing:
            start_at, deadline = timing.resolved(tx.now)
            tx.change(operation, start_at=start_at, deadline=deadline)
        if is_first and len(tx.messages) < _PUBLISHED_AT_ONCE:
            lifecycle.make_due(tx, operation)
        elif is_first:
            lifecycle.set_due(tx, operation)
    return created


def _insert_details(tx: Transaction, jobs: Sequence[Submission]) -> None:
    columns = ["operation_id", "traceparent", "input", "context", "run_settings"]
    for stream in {job.stream for job in jobs}:
        given = [
            (job.operation_id, job.traceparent, job.input, job.context, job.run_settings)
            for job in jobs
            if job.stream == stream
        ]
        bulk.insert(tx, inputs, columns, given, {"stream": stream})
    _insert_labels(tx, {job.operation_id: job.labels for job in jobs if job.labels})
    data = [
        (
            job.operation_id,
            {"status": Status.QUEUED, "agent": job.agent, "user": job.user}
            | ({"by": job.by} if job.by else {}),
        )
        for job in jobs
    ]
    first = {"number": 1, "at": tx.now, "kind": EventKind.SUBMITTED}
    bulk.insert(tx, events, ["operation_id", "data"], data, first)


def _insert_labels(tx: Transaction, by_operation: Mapping[str, Labels]) -> None:
    if not by_operation:
        return
    numbers = select(operations.c.operation_id, operations.c.number).where(
        bulk.among(tx, operations.c.operation_id, by_operation)
    )
    for operation_id, number in tx.execute(numbers).all():
        for label in as_texts(by_operation[operation_id]):
            tx.insert(labels, label=label, number=number)
