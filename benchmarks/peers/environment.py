"""The peers' virtual environment, which keeps them out of the project's dependencies."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.stack import CHECKOUT

_FOLDER = CHECKOUT / ".cache" / "peers"
PYTHON = _FOLDER / "bin" / "python"
AEGRA = _FOLDER / "bin" / "aegra"
AEGRA_GRAPH = Path(__file__).with_name("programs") / "aegra_graph.py"

_OWN = ["aegra-cli==0.11.0", "dbos==3.9.0", "langgraph-checkpoint-postgres", "matplotlib"]
# At the project's versions, so that every system runs the same agent on the same libraries.
_SHARED = [
    "celery[redis]",
    "fastmcp",
    "langchain[mcp]",
    "langchain-core",
    "langgraph",
    "mcp",
    "psycopg[binary,pool]",
]


def install(python: str) -> None:
    """`python` is a version or a path. A repeat is quick if nothing has changed."""
    uv = shutil.which("uv", path=os.pathsep.join([f"{CHECKOUT}/.tools/bin", *os.get_exec_path()]))
    if uv is None:
        sys.exit("uv is not installed. Run `make install`.")
    pins = [f"{each}=={version(each.partition('[')[0])}" for each in _SHARED]
    for words in (
        ["venv", "--allow-existing", "--python", python, _FOLDER],
        ["pip", "install", "--python", PYTHON, *_OWN, *pins],
    ):
        if subprocess.run([uv, "--quiet", *words]).returncode:
            sys.exit(f"Could not make {_FOLDER}. Aegra needs Python 3.12: name one with --python.")


def python_version(python: Path | str) -> str:
    return subprocess.check_output([python, "--version"], text=True).strip()


def command(program: str, *args: object) -> list[object]:
    return [PYTHON, "-m", f"benchmarks.peers.programs.{program}", *args]
