"""The moments at which a crash does the most harm, and a way to crash at one on purpose."""

import asyncio
from collections.abc import Callable, Sequence
from enum import StrEnum

from holdover.ledger.calls.records import CallRecord, Outcome, Response
from holdover.tasks.endings.kinds import Halt, Park

# Long enough for a request to reach its tool.
_RUNNING_AFTER_SECONDS = 0.02


class Boundary(StrEnum):
    BEFORE_REQUEST = "before_request"
    DURING_CALL = "during_call"
    AFTER_EFFECT = "after_effect"
    DURING_QUESTION = "during_question"
    AFTER_ANSWER = "after_answer"
    BEFORE_WAIT = "before_wait"
    DURING_WAIT = "during_wait"
    AFTER_WAIT = "after_wait"


# Only a job that sleeps, waits for a signal or joins gets to these.
AT_A_WAIT = (Boundary.BEFORE_WAIT, Boundary.DURING_WAIT, Boundary.AFTER_WAIT)


class FaultPoints:
    """Is called at each of those moments, on the event loop. In production it does nothing."""

    # Whether every call needs approval, so that any agent reaches the moments around a question.
    forces_approval = False

    def intended(self, call: CallRecord) -> None:
        """The intent is recorded, and the request has not been sent."""

    def sent(self, call: CallRecord) -> None:
        """The request is leaving."""

    def responded(self, call: CallRecord, response: Response) -> None:
        """The response has arrived, and is not yet recorded."""

    def must_wait(self, halts: Sequence[Halt]) -> None:
        """A wait is recorded, and the job is not yet parked. `halts` grows until it parks."""

    def parked(self) -> None:
        """The job is parked on its questions and waits."""

    def wait_ended(self) -> None:
        """A wait's outcome is recorded, and the graph has not seen it."""

    def resumed(self) -> None:
        """An answered operation is claimed, and its graph has not begun."""


class Tripwire(FaultPoints):
    """Reports every send, and crashes at a boundary: of `tool`, or of any that is not read-only.

    A call that asks something has its effect in a later round, which `round_number` names.
    """

    def __init__(
        self,
        boundary: Boundary | None,
        tool: str | None,
        round_number: int,
        on_send: Callable[[CallRecord], None],
        crash: Callable[[CallRecord | None], None],
    ) -> None:
        self._boundary = boundary
        self._tool = tool
        self._round_number = round_number
        self._on_send = on_send
        self._crash = crash
        self._halts_at_a_wait: Sequence[Halt] = ()

    def intended(self, call: CallRecord) -> None:
        self._reach(Boundary.BEFORE_REQUEST, call)

    def sent(self, call: CallRecord) -> None:
        self._on_send(call)
        loop = asyncio.get_running_loop()
        loop.call_later(_RUNNING_AFTER_SECONDS, self._reach, Boundary.DURING_CALL, call)

    def responded(self, call: CallRecord, response: Response) -> None:
        if response.outcome is not Outcome.NOT_RUN:
            self._reach(Boundary.DURING_CALL, call)  # The tool was quicker than the timer.
        if response.outcome is Outcome.RESULT:
            self._reach(Boundary.AFTER_EFFECT, call)

    def must_wait(self, halts: Sequence[Halt]) -> None:
        self._halts_at_a_wait = halts
        self._reach(Boundary.BEFORE_WAIT)

    def parked(self) -> None:
        halts, self._halts_at_a_wait = self._halts_at_a_wait, ()
        if halts:
            self._reach(Boundary.DURING_WAIT)
        if not halts or any(isinstance(each, Park) and each.asks for each in halts):
            self._reach(Boundary.DURING_QUESTION)

    def wait_ended(self) -> None:
        self._reach(Boundary.AFTER_WAIT)

    def resumed(self) -> None:
        self._reach(Boundary.AFTER_ANSWER)

    def _reach(self, boundary: Boundary, call: CallRecord | None = None) -> None:
        if boundary is self._boundary and (call is None or self._aims_at(call)):
            self._boundary = None
            self._crash(call)

    def _aims_at(self, call: CallRecord) -> bool:
        is_the_tool = call.name == self._tool if self._tool else not call.safety.read_only
        return is_the_tool and len(call.rounds) >= self._round_number
