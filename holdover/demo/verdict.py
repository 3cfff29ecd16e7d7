"""Judges the demo by the ledger's events and the server's own count."""

from collections.abc import Sequence

from holdover.demo.project import PUBLISH_TOOL
from holdover.records import Event, EventKind, Operation, Status


def approvals(events: Sequence[Event]) -> int:
    return sum(e.kind == EventKind.ANSWERED and e.data["action"] == "accept" for e in events)


def find_fault(operation: Operation, events: Sequence[Event], publications: int) -> str | None:
    """Says why the demo failed to show what it claims, or None if it succeeded."""
    kinds = {event.kind for event in events}
    recorded = sum(map(_is_publication, events))
    if operation.status is not Status.COMPLETED:
        cause = f": {operation.error.message}" if operation.error else "."
        return f"The job ended as {operation.status}{cause}"
    if publications > approvals(events):
        return f"The server published {publications} time(s) on {approvals(events)} approval(s)."
    if publications != recorded:
        return f"The server counts {publications} publication(s), and the ledger {recorded}."
    if EventKind.WORKER_LOST not in kinds:
        return "The model read no source, so no worker was killed mid-job. Try another --model."
    if EventKind.PARKED not in kinds:
        return "The model never tried to publish, so the job never waited. Try another --model."
    if approvals(events) and not publications:
        return "The report was approved, but the server refused it. Try another --model."
    return None


def _is_publication(event: Event) -> bool:
    return (
        event.kind == EventKind.CALL_RETURNED
        and event.data["tool"] == PUBLISH_TOOL
        and event.data["outcome"] == "result"
        and not event.data["is_error"]
    )
