"""Agents that harm their worker."""

import os
import signal
import time

from holdover.workers.maintenance import heartbeat
from tests.tasks.nodes import journal_of, saying, side_by_side


async def kill_the_worker(state):
    journal = journal_of(state)
    await journal.pass_through(f"before-death-{len(journal.read('death'))}")
    journal.write("death")
    os.kill(os.getpid(), signal.SIGKILL)


async def block_the_loop(state):
    journal = journal_of(state)
    if seconds := journal.setting("longest-stall"):
        heartbeat.LONGEST_STALL_SECONDS = seconds
    journal.write("blocking")
    while journal.setting("blocking") == "closed":
        time.sleep(0.02)
    return saying("unblocked")


poison = side_by_side(kill_the_worker)
blocker = side_by_side(block_the_loop)
