"""A tool that a call can be sent to."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager

from holdover.ledger.calls.records import Safety
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.calls.rounds import Send
from holdover.tasks.calls.target import Target


class Callee(Target, ABC):
    @abstractmethod
    def connect(self, attempt: Attempt) -> AbstractAsyncContextManager[Send]:
        """Get ready to send, so that a failure to connect leaves no doubt. Raises Halted."""

    @abstractmethod
    async def current_safety(self, attempt: Attempt) -> Safety:
        """`safety`, from the server's word at this moment. Raises Halted."""
