"""Starts a new worker whenever the last has died. It forks, to import the libraries only once."""

import itertools
import os

from holdover.config import load_config
from holdover.workers.launch import run_worker

if __name__ == "__main__":
    for number in itertools.count(1):
        if (child := os.fork()) == 0:
            run_worker(load_config(), name=f"worker-{number}", concurrency=4)
            os._exit(0)
        _, status = os.waitpid(child, 0)
        if not os.WIFSIGNALED(status):
            break
