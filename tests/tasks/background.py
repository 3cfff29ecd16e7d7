"""Runs an attempt while the test goes on."""

import threading
from concurrent.futures import Future


def start_attempt(project, id="job"):
    """The future of how the attempt ended. A failed test does not wait for it."""
    host, ended = project.host, Future()
    threading.Thread(target=lambda: ended.set_result(host.run(id, "task")), daemon=True).start()
    return ended
