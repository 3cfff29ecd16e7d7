"""Other people's programs, installed once into a folder that git ignores."""

import fcntl
import shutil
import subprocess
import sys

import pytest

from tests.support.project import ROOT

CACHE = ROOT / ".cache"


def installed(name, commands):
    """The folder that `commands(folder)` fill. Other commands install it anew."""
    folder = CACHE / name
    wanted = [[str(word) for word in command] for command in commands(folder)]
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("a+") as receipt:
        fcntl.flock(receipt, fcntl.LOCK_EX)  # Tests run in several processes.
        receipt.seek(0)
        if receipt.read() != repr(wanted) or not folder.exists():
            receipt.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
            for command in wanted:
                subprocess.run(command, check=True)
            receipt.write(repr(wanted))
    return folder


def from_npm(name, *packages):
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("Node is not installed. Install it: sudo apt-get install nodejs npm")
    options = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
    return installed(name, lambda to: [["npm", "install", "--prefix", to, *options, *packages]])


def from_pypi(name, *packages):
    """In an environment of its own, as it may need other versions than Holdover does."""
    uv = shutil.which("uv") or shutil.which("uv", path=ROOT / ".tools/bin")
    if uv is None:
        pytest.skip("uv is not installed. Install it: make install")
    return installed(
        name,
        lambda to: [
            [uv, "venv", "--no-config", "--quiet", "--python", sys.executable, to],
            [uv, "--directory", to.anchor, "pip", "install", "--quiet", "--python", to, *packages],
        ],
    )
