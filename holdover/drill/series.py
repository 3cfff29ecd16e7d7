"""Runs a trial for each boundary. The earlier trials decide how the later ones are set up."""

from collections.abc import Sequence
from functools import partial

from holdover.config import Config
from holdover.drill.answering import answer
from holdover.drill.report import BOUNDARY_WORDS
from holdover.drill.trial import Job, Trial, run_trial
from holdover.producers.terminal.output import say
from holdover.tasks.attempt.fault_points import AT_A_WAIT, Boundary

# The first of these trials shows in which round the tool has its effect.
_AT_THE_CALL = (Boundary.AFTER_EFFECT, Boundary.BEFORE_REQUEST, Boundary.DURING_CALL)
_AT_THE_QUESTION = (Boundary.DURING_QUESTION, Boundary.AFTER_ANSWER)


def run_drill(config: Config, job: Job, tool: str | None, answers: Sequence[str]) -> list[Trial]:
    """Runs the trials in turn, and stops after one whose job fails."""
    trials: list[Trial] = []
    for number, boundary in enumerate([*_AT_THE_CALL, *_AT_THE_QUESTION, *AT_A_WAIT], 1):
        waits = any(trial.waited for trial in trials)
        if boundary in AT_A_WAIT and not waits:
            break
        say(f"{number}. Killing the worker {BOUNDARY_WORDS[boundary]} ...", err=True)
        asks = any(trial.asked for trial in trials if trial.boundary in _AT_THE_CALL)
        if approve := boundary in _AT_THE_QUESTION and not asks:
            say("    The job has asked nothing, so its tools now need approval.", err=True)
        trial = run_trial(
            config,
            job,
            boundary,
            partial(answer, answers),
            tool=tool,
            round_number=trials[0].round_number if trials else 1,
            approve_everything=approve,
        )
        trials.append(trial)
        if trial.error:
            break
    return sorted(trials, key=lambda trial: list(Boundary).index(trial.boundary))
