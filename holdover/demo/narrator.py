"""What the demo says. The job's steps are told from the ledger's events."""

from collections import Counter
from collections.abc import Sequence

from holdover.child_process import Child
from holdover.demo.counts import Counts
from holdover.producers.terminal.output import Part, Styled, say, say_labelled, styled_status
from holdover.producers.terminal.timeline import describe, print_timeline
from holdover.records import Event, EventKind, Operation

_CLAIMS: dict[str, str] = {
    EventKind.WORKER_LOST: "takes over, from the last checkpoint",
    EventKind.RESUMED: "resumes the job, with your answer",
}


class Narrator:
    def __init__(self) -> None:
        self._steps = 0
        self._why_queued: str = EventKind.SUBMITTED

    def introduce(self, model: str | None) -> None:
        say(Styled("Holdover demo", bold=True))
        say("An analyst agent reads sample data, drafts a report, and needs approval to publish.")
        if model is None:
            say("Its model is scripted (--model takes a real one). The workers and kills are real.")
        else:
            say(f"Its model is {model}, which chooses its own steps.")

    def step(self, title: str) -> None:
        self._steps += 1
        say()
        say(Styled(f"{self._steps}. {title}", "cyan", bold=True))

    def tell(self, *parts: Part) -> None:
        say("   ", *parts)

    def started(self, child: Child, doing: str = "is ready") -> None:
        self.tell(f"{child.name} (pid {child.pid}) {doing}.")

    def killed(self, worker: Child) -> None:
        self.tell(Styled(f"kill -9 {worker.pid}", "red", bold=True), f"   {worker.name} is dead.")

    def left_waiting(self, operation: Operation, workers_alive: int) -> None:
        status = styled_status(operation.status)
        self.tell(f"Workers alive: {workers_alive}. The job is ", status, ", in the database.")

    def answered_itself(self, action: str) -> None:
        does = "approves" if action == "accept" else "declines a second report"
        say(Styled(f"There is no terminal to ask on, so the demo {does} by itself.", "yellow"))

    def event(self, event: Event) -> None:
        data = event.data
        match event.kind:
            case EventKind.CLAIMED:
                claim = _CLAIMS.get(self._why_queued, "claims the job")
                self.tell(Styled(f"{data['worker']} {claim}.", "green"))
            case EventKind.CALL_SENT:
                self.tell(f"The agent calls {data['tool']}.")
            case EventKind.WORKER_LOST:
                self.tell(f"The lease of {data['worker']} has ended, so the job is queued again.")
            case EventKind.PARKED:
                self.tell("The report is drafted. Publishing needs approval, so the job parks.")
            case EventKind.BACKED_OFF:
                self.tell(Styled(f"The job {describe(event)}", "yellow"))
            case EventKind.COMPLETED:
                self.tell(Styled("The job is completed.", "green"))
        if "status" in data:
            self._why_queued = event.kind

    def timeline(self, events: Sequence[Event]) -> None:
        self.step("The timeline, from the ledger")
        print_timeline(events)

    def outcome(self, operation: Operation, counts: Counts, workers_killed: int) -> None:
        say()
        if operation.result:
            say_labelled("Result", operation.result.text)
        say_labelled("Reads", ", ".join(_counted(counts)) or "none")
        say()
        say(
            "The job is ",
            styled_status(operation.status),
            f". Attempts: {operation.attempts}. Workers killed: {workers_killed}.",
        )
        say(Styled(f"Publications, by the server's own count: {counts.publications}", bold=True))


def _counted(counts: Counts) -> list[str]:
    reads = Counter(counts.reads)
    return [name if times == 1 else f"{name} ({times} times)" for name, times in reads.items()]
