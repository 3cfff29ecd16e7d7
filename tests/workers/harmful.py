"""Agents that harm their worker."""

import asyncio
import os
import signal
import time

from langchain_core.tools import tool
from langgraph.config import get_store

from holdover.workers.maintenance import loop_watchdog
from tests.support import teller
from tests.support.journal import Journal
from tests.tasks.nodes import journal_of, saying, side_by_side


async def kill_the_worker(state):
    journal = journal_of(state)
    await journal.pass_through(f"before-death-{len(journal.read('death'))}")
    journal.write("death")
    os.kill(os.getpid(), signal.SIGKILL)


async def block_the_loop(state):
    journal = journal_of(state)
    if seconds := journal.setting("longest-stall"):
        loop_watchdog.LONGEST_STALL_SECONDS = seconds
    journal.write("blocking")
    while journal.setting("blocking") == "closed":
        time.sleep(0.3)
    return saying("unblocked")


async def search_the_store(state):
    journal_of(state).write("searching")
    return saying(f"found {len(await get_store().asearch(('notes',), filter={'kind': 'rare'}))}")


@tool
async def post(journal: str) -> str:
    """Needs the loop for a few more turns after its gate opens, as a real request would."""
    await Journal(journal).pass_through("posting")
    for _ in range(3):
        await asyncio.sleep(0.01)
    return "posted"


def neighbour(tools):
    return teller.build([*tools, post])


poison = side_by_side(kill_the_worker)
searcher = side_by_side(search_the_store)
blocker = side_by_side(block_the_loop)
