"""`sleep`, `wait_for`, `start` and `join`, for async nodes and tools."""

from holdover.tasks.waits.functions import ajoin as join
from holdover.tasks.waits.functions import asleep as sleep
from holdover.tasks.waits.functions import astart as start
from holdover.tasks.waits.functions import await_for as wait_for

__all__ = ["join", "sleep", "start", "wait_for"]
