"""Types the tutorial, and then the examples of other pages that use its project."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from holdover import Client
from tests.support.docs import blocks, example
from tests.support.processes import Process, free_port, until


class Shell:
    def __init__(self):
        self.variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        }
        self.question_id = self.deployment = None

    def type(self, line):
        words = shlex.split(line.replace("QUESTION_ID", str(self.question_id)), comments=True)
        if words[0] == "cd":
            os.chdir(words[1])
        elif words == ["holdover", "up"]:
            self.deployment = Process(words, Path("up.log").absolute(), env=self.variables)
        else:
            ran = subprocess.run(
                words, env=self.variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            assert ran.returncode == (3 if "--wait" in words else 0), f"{line}\n{ran.stderr}"
            if words[1] == "questions":
                self.question_id = re.search(r"q_\w+", ran.stdout)[0]
            return ran.stdout
        return ""

    def follow(self, language, text):
        """In a transcript, `...` stands for any lines."""
        if language == "sh":
            for line in text.splitlines():
                self.type(line)
            return
        with Client() as client:  # A reader takes longer than the job does.
            client.wait("order-1", timeout=60)
        for line, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", text):
            pattern = "(?s:.*)".join(map(re.escape, shown.split("...\n")))
            assert re.fullmatch(pattern, printed := self.type(line)), printed


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield (shell := Shell())
    if shell.deployment:
        shell.deployment.popen.terminate()
        shell.deployment.wait()


def test_the_tutorial_works_as_written(shell, capsys):
    for language, text in blocks("docs/tutorial.md"):
        if "holdover up" in text:  # Settings for production must not keep it from starting.
            with open("holdover.toml", "a") as config:
                config.write(f'[monitoring]\nlog_format = "json"\nport = {free_port()}\n')
        shell.follow(language, text)
        if "holdover up" in text:
            until(lambda: "Ctrl-C" in shell.deployment.output, "up")

    exec(example("docs/how-to/submitting.md", "with Client()"), {})
    assert capsys.readouterr().out.endswith("Ordered 3 x lamp for 120 EUR.\n")
    exec(example("docs/how-to/streaming.md", "with Client()"), {})
    assert capsys.readouterr().out.startswith("This model is scripted")
    assert "Starts" in shell.type(example("docs/how-to/limits.md", "--deadline"))
    assert "Status" in shell.type(example("docs/how-to/submitting.md", "--replace"))
    assert "Status" in shell.type(example("docs/how-to/submitting.md", "--context"))
