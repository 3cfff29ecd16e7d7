"""One run of the job, on a ledger and two workers of its own."""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from holdover.child_process import Child
from holdover.config import Config
from holdover.drill.plan import Plan
from holdover.drill.waits import faults_of
from holdover.errors import HoldoverError
from holdover.ledger.connection.database import Database
from holdover.ledger.waits import skipping
from holdover.producers.client import Client
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.records import Event, EventKind, Question, Status
from holdover.scratch.family import Family, Signals
from holdover.scratch.workspace import open_workspace, require_running, until
from holdover.tasks.attempt.fault_points import Boundary

_PATIENCE_SECONDS = 1800
# A job that sleeps in a loop would otherwise call its real tools for ever.
_MOST_SKIPS = 100

Answer = Callable[[Client, Question], None]


@dataclass(frozen=True)
class Job:
    agent: str
    prompt: str | None
    input: dict[str, Any] | None
    user: str | None
    signals: dict[str, list[Any]]


@dataclass(frozen=True)
class Sends:
    """`sends` counts every request. `repeats` counts those after an unknown outcome."""

    tool: str
    call_id: str
    sends: int
    repeats: int


@dataclass(frozen=True)
class Trial:
    boundary: Boundary
    killed: bool
    round_number: int
    calls: list[Sends]
    seconds_to_recover: float | None
    person_needed: bool
    asked: bool
    status: Status
    error: str | None
    waited: bool
    signals: int
    children: int
    # Signals that were lost or taken twice, and children that were started twice.
    faults: list[str]


def run_trial(
    config: Config,
    job: Job,
    boundary: Boundary,
    answer: Answer,
    *,
    tool: str | None,
    round_number: int,
    approve_everything: bool,
) -> Trial:
    """Runs the job until it ends or asks a `reconcile` question, which the drill cannot answer."""
    with open_workspace("holdover-drill-") as workspace:
        plan = Plan(
            str(config.path),
            str(workspace.folder),
            boundary,
            tool,
            round_number,
            approve_everything,
        )
        scratch = plan.config()
        client = workspace.exits.enter_context(Client(scratch))
        client.workers()  # This makes the ledger, before two workers race to.
        workers = [
            workspace.start(
                name,
                ["holdover.drill.worker", name, plan.to_text()],
                cwd=Path.cwd(),
                variables=scratch.development_variables,
            )
            for name in ("drill-1", "drill-2")
        ]
        until(lambda: len(client.workers()) == 2, "the workers to start", workers, 150)
        # A new ID each time, or a server that remembers calls would take them for repeats.
        operation_id = f"drill-{boundary}-{uuid.uuid4().hex[:8]}"
        client.submit(
            job.agent, job.prompt, input=job.input, operation_id=operation_id, user=job.user
        )
        database = cast("LedgerBackend", client.backend).database
        signals, skips = Signals(job.signals), 0
        while not _needs_a_person(family := _at_rest(database, operation_id, plan, workers)):
            if _is_parked_at(boundary, family):
                until(lambda: any(each.ending() for each in workers), "the kill", [], 30)
            if family.questions:
                for question in family.questions:
                    answer(client, question)
            elif signals.send_one(database, family):
                continue
            elif end := family.earliest_end:
                if (skips := skips + 1) > _MOST_SKIPS:
                    raise HoldoverError(f"The job is still going after {_MOST_SKIPS} timed waits.")
                database.write(skipping.skip_to, [e.operation_id for e in family.members], end)
            elif family.job.status.finished:
                break
            else:
                raise HoldoverError(f"{family.why_it_is_stuck()} Give one with --signal NAME=JSON.")
        events = [event for each in family.members for event in client.history(each.operation_id)]
        return _judge(plan, family, sorted(events, key=lambda event: event.at), signals)


def _at_rest(database: Database, operation_id: str, plan: Plan, workers: list[Child]) -> Family:
    """Waits until nothing more can happen without an answer, a signal or a skip of time."""

    def look() -> Family | None:
        ended = [each for each in workers if each.ending()]
        if len(ended) > (plan.killed_at() is not None):
            require_running(ended)
        family = database.read(Family.read, operation_id)
        is_due = (end := family.earliest_end) and end <= family.now
        is_busy = is_due or family.awaits_a_task or family.having(Status.QUEUED, Status.RUNNING)
        return None if is_busy else family

    return until(look, "the job", [], _PATIENCE_SECONDS)


def _is_parked_at(boundary: Boundary, family: Family) -> bool:
    if boundary is Boundary.DURING_WAIT:
        return any(family.waits())
    return boundary is Boundary.DURING_QUESTION and bool(family.questions)


def _needs_a_person(family: Family) -> bool:
    return any(question.request_type == "reconcile" for question in family.questions)


def _judge(plan: Plan, family: Family, events: Sequence[Event], signals: Signals) -> Trial:
    operation = family.job
    killed_at, sends = plan.killed_at(), Counter(plan.sends())
    claims = [
        e.at for e in events if e.kind == EventKind.CLAIMED and killed_at and e.at > killed_at
    ]
    intended = {e.data["call_id"]: e.data["tool"] for e in events if e.kind == EventKind.CALL_SENT}
    # A round that asked something, or was turned away, is known to have left work to do.
    unfinished = ("input_required", "state_rejected", "interrupted")
    rounds = Counter(
        e.data["call_id"]
        for e in events
        if e.kind == EventKind.CALL_RETURNED and e.data["outcome"] in unfinished
    )
    return Trial(
        boundary=Boundary(plan.boundary),
        killed=killed_at is not None,
        round_number=plan.killed_in_round(),
        calls=[
            Sends(tool, call_id, count, max(0, count - rounds[call_id] - 1))
            for call_id, tool in intended.items()
            for count in [sends[call_id, tool]]
        ],
        seconds_to_recover=round((claims[0] - killed_at).total_seconds(), 2)
        if claims and killed_at
        else None,
        person_needed=_needs_a_person(family),
        asked=any(e.kind == EventKind.ANSWERED for e in events),
        status=operation.status,
        error=operation.error.message if operation.error else None,
        waited=any(e.kind == EventKind.WAIT_ENDED for e in events),
        signals=len(signals.sent),
        children=len(family.members) - 1,
        faults=list(faults_of(family, events, signals.sent, plan.sends())),
    )
