"""A temporary folder, and the processes that work in it."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn, TypeVar

from holdover.child_process import Child
from holdover.errors import HoldoverError

T = TypeVar("T")

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Workspace:
    def __init__(self, folder: Path, exits: contextlib.ExitStack) -> None:
        self.folder = folder
        self.exits = exits

    def start(
        self,
        name: str,
        arguments: Sequence[str],
        *,
        cwd: Path,
        variables: Mapping[str, str] = {},
        descriptors: Sequence[int] = (),
    ) -> Child:
        """Run `python -m ARGUMENTS`."""
        # Celery's variables would lead away from the workspace's own broker.
        kept = {k: v for k, v in os.environ.items() if not k.startswith("CELERY_")}
        env = kept | dict(variables)
        with _signals_put_off():
            child = Child(name, ["-m", *arguments], cwd=cwd, env=env, descriptors=descriptors)
            self.exits.callback(_kill_if_running, child)
        return child


def _kill_if_running(child: Child) -> None:
    if not child.ending():
        child.kill()


def require_running(needed: Sequence[Child]) -> None:
    for child in needed:
        if child.ending():
            raise HoldoverError(f"{child.name} stopped. {child.why_it_ended()}")


def until(
    condition: Callable[[], T | None], what: str, needed: Sequence[Child], seconds: float
) -> T:
    """The first true value of `condition()`, unless a process that is needed ends first."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        require_running(needed)
        if time.monotonic() > deadline:
            logs = "".join(f"\n{child.name}:\n{child.last_words()}" for child in needed)
            raise HoldoverError(f"Waited {seconds:g} s for {what}.{logs}")
        time.sleep(0.1)
    return value


@contextlib.contextmanager
def open_workspace(prefix: str) -> Iterator[Workspace]:
    """However the block ends, no process and no file is left."""
    exits = contextlib.ExitStack()
    with _handling_signals(_leave):
        try:
            with _signals_put_off():
                folder = exits.enter_context(tempfile.TemporaryDirectory(prefix=prefix))
            yield Workspace(Path(folder), exits)
        finally:
            with _signals_put_off():
                exits.close()


def _leave(number: int) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def _signals_put_off() -> Iterator[None]:
    received: list[int] = []
    with _handling_signals(received.append):
        yield
    if received:
        _leave(received[0])


@contextlib.contextmanager
def _handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    before = {each: signal.signal(each, lambda n, _: handle(n)) for each in _ENDING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
