"""Local tools that wait for a time, for signals and for children. They log what they see."""

import json
import time
from pathlib import Path

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool

import holdover
from benchmarks.logs import Log
from benchmarks.soak.jobs import Call, children_of, nap_seconds, signals_of


def _log(config: RunnableConfig) -> Log:
    return Log(Path(config["configurable"]["log"]))


@tool("local__nap")
def nap(item: str, config: RunnableConfig) -> str:
    """Sleep."""
    _log(config).append(event="nap", item=item, is_over=False, at=time.time())
    holdover.sleep(nap_seconds(item))
    _log(config).append(event="nap", item=item, is_over=True, at=time.time())
    return item


@tool("local__listen")
async def listen(item: str) -> str:
    """Take the signals that are named after the item."""
    return json.dumps([await holdover.aio.wait_for(item) for _ in signals_of(item)])


@tool("local__delegate")
def delegate(item: str) -> str:
    """Start children, and give their replies."""
    jobs = children_of(Call("delegate", item))
    ended = holdover.join([holdover.start(job.server, job.prompt) for job in jobs])
    return json.dumps([each.result.text if each.result else "[]" for each in ended])


TOOLS = [nap, listen, delegate]
