"""Child processes on loopback, and waiting for things to come true."""

import contextlib
import os
import signal
import socket
import subprocess
import time

PATIENCE_SECONDS = 60


def until(condition, what="the condition", seconds=PATIENCE_SECONDS):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while True:
        if value := condition():
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {seconds} s for {what}")
        time.sleep(0.03)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def accepts(port):
    try:
        socket.create_connection(("127.0.0.1", port), timeout=1).close()
    except OSError:
        return False
    return True


class Process:
    """A command in a process group of its own, with its output in `log`."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("ab") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def send(self, number):
        if self.popen.poll() is None:
            self.popen.send_signal(number)

    def wait(self):
        return self.popen.wait(PATIENCE_SECONDS)

    def kill(self):
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()

    def wait_for_port(self, port):
        def ready():
            assert self.popen.poll() is None, f"It ended early:\n{self.output}"
            return accepts(port)

        until(ready, f"port {port}")
