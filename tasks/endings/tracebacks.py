"""Says where a final error was raised."""

import dataclasses
import traceback

from holdover.tasks.endings.kinds import Fail, Halt


def with_traceback(halt: Halt, error: BaseException) -> Halt:
    """The text may hold secrets, which whoever stores it takes out."""
    if not isinstance(halt, Fail) or halt.traceback:
        return halt
    text = "".join(traceback.format_exception(error)).rstrip()
    return dataclasses.replace(halt, traceback=text, exception=(type(error).__name__, str(error)))
