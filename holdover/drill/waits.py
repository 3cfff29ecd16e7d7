"""Checks what the ledger says of signals and children against what was sent."""

from collections import Counter
from collections.abc import Iterator, Sequence

from holdover.records import Event, EventKind, Status
from holdover.scratch.family import Family


def faults_of(
    family: Family,
    events: Sequence[Event],
    signals_sent: Sequence[tuple[str, str]],
    calls_sent: Sequence[tuple[str, str]],
) -> Iterator[str]:
    """A signal is sent only to a job that waits for it, so a completed job must have taken all."""
    sent = Counter(signals_sent)
    taken = Counter(
        (e.operation_id, e.data["name"])
        for e in events
        if e.kind == EventKind.WAIT_ENDED and e.data["wait"] == "signal" and not e.data["timed_out"]
    )
    completed = {each.operation_id for each in family.having(Status.COMPLETED)}
    for _, name in taken - sent:
        yield f"The signal {name!r} was taken more often than it was sent."
    for operation_id, name in sent - taken:
        if operation_id in completed:
            yield f"The signal {name!r} was sent and never taken."
    starts = Counter(tool for _, tool in set(calls_sent))
    for agent, count in Counter(each.agent for each in family.members[1:]).items():
        if count > (calls := starts[f"start__{agent}"]):
            yield f"The agent {agent!r} has {count} children from {calls} calls of start."
