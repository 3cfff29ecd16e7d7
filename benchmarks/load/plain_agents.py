"""The usual job without an MCP server: its tool is a plain function."""

import os
import time
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool, tool

from benchmarks.load.agent import LOG_VARIABLE, assemble
from benchmarks.logs import Log

_FILE = {"file_path": "/notes.md"}
_NOTES = "Draft\n" + "".join(f"Line {number} of the notes.\n" for number in range(80))
_FILE_WORK = [
    {"name": "write_file", "args": _FILE | {"content": _NOTES}},
    {"name": "edit_file", "args": _FILE | {"old_string": "Draft", "new_string": "Final"}},
    {"name": "read_file", "args": _FILE},
]


def _tools() -> list[BaseTool]:
    log = Log(Path(os.environ[LOG_VARIABLE]))

    @tool
    def record(job: str) -> str:
        """Note something down for a job."""
        log.append(kind="effect", job=job, at=time.monotonic())
        return "Noted."

    return [record]


def plain() -> Any:
    return assemble(_tools())


def deep() -> Any:
    from deepagents import create_deep_agent  # Its objects would slow the other's collections.

    return assemble(_tools(), create_deep_agent, opening=_FILE_WORK)
