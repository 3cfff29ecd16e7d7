"""Compares the servers' own logs with what was submitted, answered and reported. Pure."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from benchmarks.soak.jobs import (
    LEASE_SECONDS,
    QUESTIONS,
    Call,
    Job,
    children_of,
    nap_seconds,
    reading,
    signals_of,
)
from benchmarks.soak.losses import Landing, Loss, unexcused
from holdover import Status

DECLINED = "declined"
CUT_OFF = "This call was cut off because its job ended"


@dataclass(frozen=True)
class Effect:
    """An entry of a server's log."""

    item: str
    answers: list[str]
    receipt: str


@dataclass(frozen=True)
class Ending:
    status: Status
    text: str
    # How many operations name it as their parent.
    children: int = 0


@dataclass(frozen=True)
class Evidence:
    jobs: Sequence[Job]
    effects: Sequence[Effect]
    # By operation ID. A job with a script has that of its thread.
    endings: Mapping[str, Ending]
    # By item: what the person replied to its approvals and forms, in order.
    answers: Mapping[str, Sequence[str]]
    # The items about which a `reconcile` question was asked.
    doubted: frozenset[str]
    # By operation ID: the longest that it stood still, outside a call, beside an idle worker.
    standstill_seconds: Mapping[str, float]
    # By item: how long its sleep lasted.
    nap_seconds: Mapping[str, float]
    losses: Sequence[Loss] = ()
    landings: Sequence[Landing] = ()


@dataclass(frozen=True)
class Finding:
    kind: str
    operation_id: str | None
    detail: str


def judge(evidence: Evidence) -> list[Finding]:
    effects = defaultdict[str, list[Effect]](list)
    for effect in evidence.effects:
        effects[effect.item].append(effect)
    findings = [
        Finding(kind, job.operation_id, detail)
        for job in evidence.jobs
        for kind, detail in _of_job(job, effects, evidence)
    ]
    for loss in unexcused(evidence.losses, evidence.landings):
        detail = f"{loss.worker}, at {datetime.fromtimestamp(loss.at, UTC):%H:%M:%S.%f}"
        findings.append(Finding("live worker taken for dead", loss.operation_id, detail))
    wanted = {call.item for job in evidence.jobs for _, call in _with_effects(job)}
    strays = [item for item, found in effects.items() if found and item not in wanted]
    return findings + [Finding("stray effect", None, item) for item in strays]


def _children(job: Job) -> list[Job]:
    return [child for call in job.calls for child in children_of(call)]


def _with_effects(job: Job) -> list[tuple[Job, Call]]:
    """Its own calls and its children's, each with the job that makes it."""
    family = [job, *_children(job)]
    return [(each, call) for each in family for call in each.calls if call.tool in QUESTIONS]


def _of_job(
    job: Job, effects: Mapping[str, list[Effect]], evidence: Evidence
) -> Iterator[tuple[str, str]]:
    for maker, call in _with_effects(job):
        found, given = effects[call.item], list(evidence.answers.get(call.item, []))
        if len(found) > 1:
            yield "effect twice", f"{call.item} had {len(found)} effects"
        for effect in found:
            if effect.answers != given or len(given) != QUESTIONS[call.tool] or DECLINED in given:
                yield "answer misapplied", f"{call.item} ran with {effect.answers}, not {given}"
        if maker.server == "guarded" and call.item in evidence.doubted:
            yield "person needed", f"{call.item} raised a reconcile question"
    for item in (call.item for call in job.calls if call.tool not in QUESTIONS):
        if item in evidence.doubted:
            yield "person needed", f"{item} has no effect, yet raised a reconcile question"

    if (seconds := evidence.standstill_seconds.get(job.operation_id, 0)) >= 2 * LEASE_SECONDS:
        yield "job stood still", f"for {seconds:.1f} s, while a healthy worker was idle"

    ending = evidence.endings.get(job.operation_id)
    if ending is None:
        yield "job lost", "it was accepted, and the ledger does not have it"
    elif not ending.status.finished:
        yield "job stuck", f"it is {ending.status}"
    elif ending.status is not Status.COMPLETED:
        yield "job failed", f"it is {ending.status}: {ending.text}"
    else:
        if ending.children != len(_children(job)):
            yield "wrong children", f"it has {ending.children}, not {len(_children(job))}"
        yield from _of_reply(job, ending.text, effects, evidence)


def _of_reply(
    job: Job, reply: str, effects: Mapping[str, list[Effect]], evidence: Evidence
) -> Iterator[tuple[str, str]]:
    if len(results := _listed(reply)) != len(job.calls):
        yield "wrong result", f"{len(job.calls)} calls of {job.operation_id} gave {reply!r}"
        return
    for call, result in zip(job.calls, results, strict=True):
        # A run that has parked is not rolled back but replaced, and the model is told the truth.
        if not (job.script == "rollback" and result.startswith(CUT_OFF)):
            yield from _of_result(call, result, effects, evidence)


def _of_result(
    call: Call, result: str, effects: Mapping[str, list[Effect]], evidence: Evidence
) -> Iterator[tuple[str, str]]:
    is_right = True
    if DECLINED in evidence.answers.get(call.item, []):
        is_right = DECLINED in result
    elif call.tool == "look":
        is_right = result == reading(call.item)
    elif call.tool == "nap":
        is_right = result == call.item
        if (seconds := evidence.nap_seconds.get(call.item, 0)) < nap_seconds(call.item):
            yield "sleep cut short", f"{call.item}: {seconds:.3f} of {nap_seconds(call.item)} s"
    elif call.tool == "listen":
        if _listed(result) != signals_of(call.item):
            yield "wrong signals", f"{call.item} took {result}"
    elif call.tool == "delegate":
        children, replies = children_of(call), _listed(result)
        is_right = len(replies) == len(children)
        for child, reply in zip(children, replies, strict=False):
            yield from _of_reply(child, reply, effects, evidence)
    elif found := effects[call.item]:
        is_right = any(result == effect.receipt for effect in found)
    else:
        yield "effect lost", f"{call.item} had no effect, and the model was told {result!r}"
    if not is_right:
        yield "wrong result", f"for {call.item} the model was told {result!r}"


def _listed(text: str) -> list[str]:
    """Empty for what is no JSON list, such as an error's message."""
    try:
        found = json.loads(text)
    except ValueError:
        return []
    return found if isinstance(found, list) else []
