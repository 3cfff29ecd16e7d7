"""The soak's tools once more, as LangChain's plain tools, which die with their worker."""

import os
import random
import time
import uuid
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.types import interrupt

from benchmarks import agent
from benchmarks.logs import Log
from benchmarks.soak import waiting_tools
from benchmarks.soak.jobs import QUESTIONS, reading
from benchmarks.soak.judge import DECLINED


def _linger() -> None:
    time.sleep(random.uniform(0.02, 0.3))


def _have_effect(item: str, answers: list[str], config: RunnableConfig) -> str:
    log = Log(Path(config["configurable"]["log"]))
    log.append(event="began", item=item, pid=os.getpid())
    _linger()
    receipt = uuid.uuid4().hex
    log.append(event="effect", item=item, answers=answers, receipt=receipt)
    _linger()
    log.append(event="ended", item=item, pid=os.getpid())
    return receipt


@tool("local__look")
def look(item: str) -> str:
    """Read."""
    _linger()
    return reading(item)


@tool("local__pay")
def pay(item: str, config: RunnableConfig) -> str:
    """Pay."""
    return _have_effect(item, [], config)


@tool("local__refund")
def refund(item: str, config: RunnableConfig, code: str = "") -> str:
    """The approver fills in `code`."""
    return _have_effect(item, [code], config)


@tool("local__enrol")
def enrol(item: str, config: RunnableConfig) -> str:
    """Ask for codes."""
    codes: list[str] = []
    while len(codes) < QUESTIONS["enrol"] and DECLINED not in codes:
        codes.append(interrupt({"message": "Give a code", "item": item}))
    return DECLINED if DECLINED in codes else _have_effect(item, codes, config)


def build() -> Any:
    return agent.build([look, pay, refund, enrol, *waiting_tools.TOOLS])
