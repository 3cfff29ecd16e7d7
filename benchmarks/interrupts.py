"""Ctrl-C and SIGTERM end a benchmark, but never between starting a process and noting it down."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_command(main: Callable[[], int]) -> NoReturn:
    for number in _SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Put an interrupt off until the block has ended. For the main thread only."""
    caught: list[int] = []
    before = {each: signal.signal(each, lambda n, _: caught.append(n)) for each in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
