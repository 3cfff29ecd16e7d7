"""Reports which job blocks the event loop and where, and exits if it stays blocked."""

import asyncio
import math
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType

from holdover.periodic import PeriodicLoop
from holdover.tasks.attempt.positions import current_operation
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.internals.event_loop import callback_in
from holdover.telemetry.log import log
from holdover.workers.maintenance.stalls import UNHEALTHY_STALL_SECONDS, UNREADY_STALL_SECONDS

WARNING_STALL_SECONDS = 1
LONGEST_STALL_SECONDS = 300
_PAUSE_SECONDS = 0.25
_WARN_AGAIN_SECONDS = 60
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


@dataclass(frozen=True)
class _Running:
    callback: asyncio.Handle
    operation_id: str | None
    line: str


class LoopWatchdog(PeriodicLoop):
    def __init__(
        self, loop: asyncio.AbstractEventLoop, worker: str, before_exit: Callable[[], None]
    ) -> None:
        super().__init__("loop watchdog", log.bind(worker=worker), _PAUSE_SECONDS)
        self._loop = loop
        self._before_exit = before_exit
        self._loop_thread = 0
        self._stalled_seconds = 0.0
        self._running: _Running | None = None
        self._warned_at: dict[str, float] = {}
        loop.call_soon_threadsafe(self._answer)

    @property
    def is_blocked(self) -> bool:
        return self._stalled_seconds > min(UNREADY_STALL_SECONDS, UNHEALTHY_STALL_SECONDS)

    @property
    def is_unhealthy(self) -> bool:
        return self._stalled_seconds > UNHEALTHY_STALL_SECONDS

    @property
    def culprit(self) -> str | None:
        """The operation whose code blocks the loop, if that is known."""
        running = self._running
        return running.operation_id if running else None

    def one_pass(self) -> None:
        """Checks the loop.

        It counts its own pauses, so a suspended process is not taken for a stall.
        """
        self._stalled_seconds += _PAUSE_SECONDS
        self._loop.call_soon_threadsafe(self._answer)
        before = self._running
        self._running = self._look() if self._stalled_seconds > WARNING_STALL_SECONDS else None
        # A loop that is only busy runs another callback at each look.
        if (now := self._running) and before and now.callback is before.callback:
            self._warn(now)
        if self._stalled_seconds > LONGEST_STALL_SECONDS:
            message = "a job has blocked the event loop for too long, so the worker exits"
            self._log.error(message, operation=self.culprit, exception=_stacks())
            try:
                self._before_exit()
            finally:
                os._exit(1)

    def _answer(self) -> None:
        self._loop_thread, self._stalled_seconds = threading.get_ident(), 0.0

    def _look(self) -> _Running | None:
        frame, inner = sys._current_frames().get(self._loop_thread), list[FrameType]()
        found = None
        # The search continues to the outermost callback, as a job may run an event loop of its own.
        while frame:
            if inner and (callback := callback_in(frame)):
                found = _Running(callback[0], callback[1].get(current_operation), _line_of(inner))
            inner.append(frame)
            frame = frame.f_back
        return found

    def _warn(self, running: _Running) -> None:
        """Logs a warning, at most once a minute for each job."""
        now, job = steady_seconds(), running.operation_id or ""
        if now - self._warned_at.get(job, -math.inf) < _WARN_AGAIN_SECONDS:
            return
        recent = {k: at for k, at in self._warned_at.items() if now - at < _WARN_AGAIN_SECONDS}
        self._warned_at = recent | {job: now}
        self._log.warning(
            "a job is blocking the event loop, and this worker's other jobs wait for it. Make that "
            "function sync, or await the call",
            operation=running.operation_id,
            line=running.line,
            seconds=round(self._stalled_seconds),
        )


def _line_of(frames: list[FrameType]) -> str:
    """The innermost line of the application's own code, or else the innermost of all."""
    frame = next(filter(_is_applications, frames), frames[0])
    return f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}"


def _is_applications(frame: FrameType) -> bool:
    is_ours = str(frame.f_globals.get("__name__")).startswith("holdover.")
    return not is_ours and not frame.f_code.co_filename.startswith((*_LIBRARIES, "<"))


def _stacks() -> str:
    frames = sys._current_frames()
    return "".join(
        f"Thread {thread.name}:\n{''.join(traceback.format_stack(frames[thread.ident]))}"
        for thread in threading.enumerate()
        if thread.ident in frames
    )
