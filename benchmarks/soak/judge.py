"""Compares the servers' own logs with what was submitted, answered and reported. Pure."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.soak.jobs import LEASE_SECONDS, QUESTIONS, Call, Job, reading
from holdover import Status

DECLINED = "declined"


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


@dataclass(frozen=True)
class Evidence:
    jobs: Sequence[Job]
    effects: Sequence[Effect]
    # By operation ID.
    endings: Mapping[str, Ending]
    # By item: what the person replied to its approvals and forms, in order.
    answers: Mapping[str, Sequence[str]]
    # The items about which a `reconcile` question was asked.
    doubted: frozenset[str]
    # By operation ID: the longest that it stood still, outside a call, beside an idle worker.
    standstill_seconds: Mapping[str, float]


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
    wanted = {call.item for job in evidence.jobs for call in job.calls if call.tool != "look"}
    strays = [item for item, found in effects.items() if found and item not in wanted]
    return findings + [Finding("stray effect", None, item) for item in strays]


def _of_job(
    job: Job, effects: Mapping[str, list[Effect]], evidence: Evidence
) -> Iterator[tuple[str, str]]:
    for call in job.calls:
        found, given = effects[call.item], list(evidence.answers.get(call.item, []))
        if len(found) > 1:
            yield "effect twice", f"{call.item} had {len(found)} effects"
        for effect in found:
            if effect.answers != given or len(given) != QUESTIONS[call.tool] or DECLINED in given:
                yield "answer misapplied", f"{call.item} ran with {effect.answers}, not {given}"
        if job.server == "guarded" and call.item in evidence.doubted:
            yield "person needed", f"{call.item} raised a reconcile question"

    if (seconds := evidence.standstill_seconds.get(job.operation_id, 0)) >= 2 * LEASE_SECONDS:
        yield "job stood still", f"for {seconds:.1f} s, while a healthy worker was idle"

    ending = evidence.endings.get(job.operation_id)
    if ending is None:
        yield "job lost", "it was accepted, and the ledger does not have it"
    elif not ending.status.finished:
        yield "job stuck", f"it is {ending.status}"
    elif ending.status is not Status.COMPLETED:
        yield "job failed", f"it is {ending.status}: {ending.text}"
    elif len(results := json.loads(ending.text)) != len(job.calls):
        yield "wrong result", f"{len(job.calls)} calls gave {results}"
    else:
        for call, result in zip(job.calls, results, strict=True):
            declined = DECLINED in evidence.answers.get(call.item, [])
            yield from _of_result(call, result, effects[call.item], declined)


def _of_result(
    call: Call, result: str, found: Sequence[Effect], declined: bool
) -> Iterator[tuple[str, str]]:
    if declined:
        is_right = DECLINED in result
    elif call.tool == "look":
        is_right = result == reading(call.item)
    elif found:
        is_right = any(result == effect.receipt for effect in found)
    else:
        yield "effect lost", f"{call.item} had no effect, and the model was told {result!r}"
        return
    if not is_right:
        yield "wrong result", f"for {call.item} the model was told {result!r}"
