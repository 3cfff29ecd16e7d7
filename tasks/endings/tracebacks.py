"""Adds the traceback to a permanent error."""

import dataclasses
import traceback

from holdover.tasks.endings.kinds import Fail, Halt


def with_traceback(halt: Halt, error: BaseException) -> Halt:
    """The traceback may hold secrets, which the code that stores it must redact."""
    if not isinstance(halt, Fail) or halt.traceback:
        return halt
    text = "".join(traceback.format_exception(error)).rstrip()
    return dataclasses.replace(halt, traceback=text, exception=(type(error).__name__, str(error)))
