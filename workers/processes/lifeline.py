"""Stops a supervised process when its supervisor dies, even by `kill -9`.

The supervisor holds the other end of a pipe or a socket, which the system closes when it dies.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection


def stop_with_supervisor(
    connection: Connection,
    *,
    on_request: Callable[[], None] = lambda: None,
    on_death: Callable[[], None] = lambda: None,
) -> None:
    """Starts a thread that sends this process SIGTERM once the connection's other end closes."""

    def watch() -> None:
        try:
            with contextlib.suppress(EOFError, OSError):
                while connection.recv_bytes():
                    on_request()
        finally:
            os.kill(os.getpid(), signal.SIGTERM)
        on_death()

    os.set_inheritable(connection.fileno(), False)
    threading.Thread(target=watch, name="holdover-supervisor", daemon=True).start()
