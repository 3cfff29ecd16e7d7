"""What the drill found, for a person to read."""

from collections.abc import Sequence

from holdover.drill.trial import Sends, Trial
from holdover.producers.terminal.output import Part, Styled, print_table, say, styled_status
from holdover.tasks.attempt.fault_points import Boundary

BOUNDARY_WORDS = {
    Boundary.BEFORE_REQUEST: "before the tool gets the request",
    Boundary.DURING_CALL: "while the tool runs",
    Boundary.AFTER_EFFECT: "after its effect, before the record",
    Boundary.DURING_QUESTION: "during a question",
    Boundary.AFTER_ANSWER: "after the answer",
    Boundary.BEFORE_WAIT: "just before a wait",
    Boundary.DURING_WAIT: "during a wait",
    Boundary.AFTER_WAIT: "just after a wait",
}


def print_report(trials: Sequence[Trial]) -> None:
    headings = ["WORKER KILLED", "SENDS PER CALL", "RECOVERED IN", "PERSON NEEDED", "JOB"]
    print_table(headings, map(_row, trials))
    say()
    signals, children = sum(t.signals for t in trials), sum(t.children for t in trials)
    if (signals or children) and not any(trial.faults for trial in trials):
        say(f"In all runs, signals sent: {signals}, none lost or taken twice.")
        say(f"In all runs, children: {children}, none started twice.")
    if not all(trial.killed for trial in trials):
        say("Not reached: the job never came to that point. The drill kills at the first tool that")
        say("is not read-only, or at the one that --tool names.")
    if any(call.repeats for trial in trials for call in trial.calls):
        say("A repeat has the same call ID. `holdover check` says why each tool allows one.")
    if any(trial.person_needed for trial in trials):
        say("Where a person is needed, the job asked whether its call had had its effect, and the")
        say("drill left it there. A reconciler, an idempotency_argument or a server on")
        say("holdover.servers, with repeatable = true, can spare them that.")


def _row(trial: Trial) -> list[Part]:
    seconds = trial.seconds_to_recover
    recovered = "" if seconds is None else f"{seconds:.1f} s"
    return [
        BOUNDARY_WORDS[trial.boundary],
        ", ".join(map(_sends, trial.calls)) or "no call",
        recovered if trial.killed else Styled("not reached", "yellow"),
        Styled("yes", "yellow") if trial.person_needed else "no",
        styled_status(trial.status),
    ]


def _sends(call: Sends) -> str:
    return f"{call.tool} {call.sends}" + (f" ({call.repeats} repeated)" if call.repeats else "")
