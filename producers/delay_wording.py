"""The words for why an operation is not moving, in the terminal and in the inbox."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, assert_never

from holdover.records import Delay, DelayReason, Operation


@dataclass(frozen=True)
class DelayWording:
    """A delay in words. Lists show `short`, and other views `line`, any `time`, then `detail`."""

    short: str
    line: str
    time: datetime | None = None
    detail: str = ""
    # The tone is "bad" if the job will not move until somebody acts.
    tone: Literal["wait", "bad"] = "wait"


def no_worker(agent: str | None) -> str:
    """Says that no worker can run a job. Pass `agent` if workers are running but lack it."""
    return f"No live worker has the agent {agent!r}" if agent else "No worker is running"


def wording_of(operation: Operation) -> DelayWording | None:
    return _wording(operation.delay, operation) if operation.delay else None


def _wording(delay: Delay, operation: Operation) -> DelayWording:
    takeover = "Any live worker that has the agent takes the job over. If there is none, start one."
    match delay.reason:
        case DelayReason.WORKER_DEAD:
            line = f"Its worker {operation.worker} has died. It was last seen at"
            return DelayWording("its worker died", line, delay.since, takeover, "bad")
        case DelayReason.WORKER_SILENT:
            line = f"Its worker {operation.worker or 'is unknown, and'} has been silent"
            line += " since" if delay.since else ""
            return DelayWording("its worker is silent", line, delay.since, takeover, "bad")
        case DelayReason.NO_WORKER:
            return DelayWording("no live worker", no_worker(None), tone="bad")
        case DelayReason.NO_WORKER_FOR_AGENT:
            return DelayWording("no worker has its agent", no_worker(operation.agent), tone="bad")
        case DelayReason.THREAD:
            behind = f"behind {delay.behind or 'another operation'}"
            return DelayWording(behind, f"It is {behind} on its thread")
        case DelayReason.BACKOFF:
            line = "It is backing off from an error, until"
            return DelayWording("backing off", line, delay.until, delay.error or "")
        case DelayReason.LIMIT:
            limit = f"the limit for {delay.limit}"
            return DelayWording(limit, f"It is held by {limit}")
        case DelayReason.START_TIME:
            return DelayWording("not due yet", "It is not due until", delay.until)
        case DelayReason.QUEUE:
            line = "No worker has taken it, though it has been due since"
            detail = "Either all the workers' slots are in use, or the broker is not delivering."
            return DelayWording("not taken yet", line, delay.since, detail)
    assert_never(delay.reason)
