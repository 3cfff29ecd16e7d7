"""The clock that times leases and calls."""

import time


def steady_seconds() -> float:
    """A monotonic clock that, where the system has one, also runs while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
