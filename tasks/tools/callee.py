"""The far end of a call: a server, or a function in this process."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager

from holdover.ledger.calls.records import CallRecord, Safety
from holdover.tasks.calls.rounds import Send


class Callee(ABC):
    @abstractmethod
    def connect(self) -> AbstractAsyncContextManager[Send]:
        """Connects before the intent is recorded, so that a failure leaves no doubt.

        Raises Halted.
        """

    @abstractmethod
    async def current_safety(self) -> Safety:
        """The tool's safety, as its server states it now. Raises Halted."""

    async def may_outlast_its_timeout(self) -> bool:
        """Whether a call whose reply never came may be at work as a task. Raises Halted."""
        return False

    def was_cut_off_inside(self, call: CallRecord) -> bool:
        """Whether the call's worker was lost in a subgraph or a call that the tool had begun."""
        return False

    def can_inherit(self, earlier: CallRecord) -> bool:
        """Whether a fork can take over an identical call of the steps that it has abandoned."""
        return True
