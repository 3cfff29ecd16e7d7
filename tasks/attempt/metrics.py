"""The interface of a worker's metrics.

This class counts nothing, and serves while metrics are off.
"""

from holdover.ledger.execution.attempts import Claim
from holdover.records import Usage
from holdover.tasks.calls.target import Target


class Metrics:
    def attempt_started(self, claim: Claim) -> None: ...

    def attempt_ended(self, agent: str, outcome: str) -> None: ...

    def tool_called(self, agent: str, target: Target, outcome: str, seconds: float) -> None: ...

    def model_called(self, agent: str, outcome: str, seconds: float, usage: Usage) -> None: ...

    def worker_lost(self, jobs: int, *, is_news: bool) -> None: ...
