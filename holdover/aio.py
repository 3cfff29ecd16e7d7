"""`sleep`, `wait_for`, `start` and `join`, for async nodes and tools."""

from holdover.tasks.waits.coroutines import join, sleep, start, wait_for

__all__ = ["join", "sleep", "start", "wait_for"]
