"""The pytest fixtures. Every pytest run loads this file, so what is slow is imported on use."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from holdover.testing.script import Run


@pytest.fixture
def holdover_config() -> Path | None:
    """The config that `run_agent` uses. By default it is found as the commands find it.

    To use another, define a fixture of this name that returns the file's path.
    """
    return None


@pytest.fixture
def run_agent(holdover_config: Path | None, tmp_path: Path) -> Callable[..., Run]:
    """A function that runs a job in this process, on a scratch ledger, and returns a `Run`.

    Call it as `run_agent(agent, prompt, input=, user=, model=, answers=, signals=, crash=,
    crash_tool=, crash_round=)`. Only `agent`, and `prompt` or `input`, are required.
    """
    from holdover.config import load_config
    from holdover.scratch.config import ScratchConfig
    from holdover.testing.runner import run

    def run_on_scratch(*args: Any, **options: Any) -> Run:
        __tracebackhide__ = True
        folder = Path(tempfile.mkdtemp(prefix="holdover-", dir=tmp_path))
        return run(ScratchConfig.of(load_config(holdover_config), folder), *args, **options)

    return run_on_scratch
