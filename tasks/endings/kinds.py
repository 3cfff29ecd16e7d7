"""The ways in which an attempt ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from holdover.ledger.questions.asks import Ask
from holdover.ledger.waits.awaited import Awaited
from holdover.records import Result


@dataclass(frozen=True)
class Complete:
    result: Result


@dataclass(frozen=True)
class Park:
    asks: Sequence[Ask]
    waits: Sequence[Awaited] = ()


@dataclass(frozen=True)
class BackOff:
    """A transient error. The job is tried again later."""

    message: str
    at_least_seconds: float = 0
    # False if only other jobs have met the error. This job then does not fail for it.
    has_tried: bool = True


@dataclass(frozen=True)
class Fail:
    """A permanent error."""

    message: str
    traceback: str | None = field(default=None, compare=False)
    # The class's name and the text of the exception behind it.
    exception: tuple[str, str] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class HandBack:
    """This worker cannot continue, through no fault of the job."""


Halt = Park | BackOff | Fail | HandBack
Ending = Complete | Halt


class Halted(Exception):
    """Carries a halt up to the code that can act on it."""

    def __init__(self, halt: Halt) -> None:
        super().__init__(halt)
        self.halt = halt


def prevailing(halts: Sequence[Halt]) -> Halt:
    """The halt that ends the attempt when parallel work halts for different reasons."""
    for halt in halts:
        if isinstance(halt, Fail):
            return halt
    parks = [halt for halt in halts if isinstance(halt, Park)]
    asks = {ask.key: ask for park in parks for ask in park.asks}
    waits = {wait.key: wait for park in parks for wait in park.waits}
    # Work that can continue soon must not sleep for days beside a wait.
    if asks or len(parks) == len(halts) > 0:
        return Park(list(asks.values()), list(waits.values()))
    backoffs = [halt for halt in halts if isinstance(halt, BackOff)]
    return max(backoffs, key=lambda each: each.at_least_seconds) if backoffs else HandBack()
