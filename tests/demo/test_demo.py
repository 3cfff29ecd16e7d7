"""`holdover demo`, run as a user runs it."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.processes import until

PUBLICATIONS = "Publications, by the server's own count: "


class Demo:
    """It has a temporary folder of its own, so whatever it leaves behind shows."""

    def __init__(self, folder):
        self.folder, self.temporary, self.popen = folder, folder / "tmp", None
        self.temporary.mkdir()

    def start(self, *options, terminal=None, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPENAI_")}
        with (self.folder / "out").open("wb") as out, (self.folder / "err").open("wb") as err:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", "holdover", "demo", *options],
                cwd=self.folder,
                env=inherited | {"TMPDIR": str(self.temporary)} | variables,
                stdin=terminal or subprocess.DEVNULL,
                stdout=out,
                stderr=terminal or err,
            )

    @property
    def output(self):
        return (self.folder / "out").read_text()

    @property
    def errors(self):
        return (self.folder / "err").read_text()

    def finish(self):
        """Its exit code, once it is clear that no file and no process is left."""
        code = self.popen.wait(150)
        assert list(self.temporary.iterdir()) == []
        pids = re.findall(r"\(pid (\d+)\)", self.output)
        assert pids, self.errors
        for pid in pids:
            with pytest.raises(ProcessLookupError):
                os.kill(int(pid), 0)
        return code


@pytest.fixture
def demo(tmp_path):
    demo = Demo(tmp_path)
    yield demo
    if demo.popen:
        demo.popen.terminate()
        demo.popen.wait()


@contextlib.contextmanager
def provider(*replies):
    """Stands in for OpenAI. Each reply is a text, or a list of tools with their arguments."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            turn = sum(message["role"] == "assistant" for message in asked["messages"])
            choice = {"index": 0, "finish_reason": "stop", "message": as_message(turn)}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"id": f"reply_{turn}", "choices": [choice]}).encode())

    def as_message(turn):
        if isinstance(replies[turn], str):
            return {"role": "assistant", "content": replies[turn]}
        calls = [
            {
                "id": f"call_{turn}_{number}",
                "type": "function",
                "function": {"name": f"research__{tool}", "arguments": json.dumps(arguments)},
            }
            for number, (tool, arguments) in enumerate(replies[turn])
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls}

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": "for-the-stand-in"}
        finally:
            server.shutdown()


def test_the_job_outlives_its_workers_and_publishes_once(demo):
    (demo.folder / "holdover.toml").write_text("the user's own, and broken")
    demo.start(HOLDOVER_CONFIG=str(demo.folder / "holdover.toml"))
    assert demo.finish() == 0, demo.errors
    for said in ("scripted", "takes over", "Workers alive: 0", "approves by itself", "worker_lost"):
        assert said in demo.output
    assert "worker-3 resumes" in demo.output
    assert "the index, example-anvils, sample-sprockets (2 times), placeholder" in demo.output
    assert demo.output.endswith(f"Workers killed: 2.\n{PUBLICATIONS}1\n")


def test_declining_on_a_terminal_publishes_nothing(demo):
    keyboard, terminal = pty.openpty()
    os.set_blocking(keyboard, False)
    screen = bytearray()

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            screen.extend(os.read(keyboard, 65536))
        return text in screen

    try:
        demo.start(terminal=terminal)
        until(lambda: shows(b"Answer ["), "the question")
        assert b"Watch Sample Sprockets" in screen
        os.write(keyboard, b"decline\n")
        until(lambda: shows(b"skips it"), "the prompt for a reason")
        os.write(keyboard, b"Not yet\n")
        assert demo.finish() == 0
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert demo.output.endswith(f"{PUBLICATIONS}0\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_an_interrupted_demo_leaves_nothing_behind(demo, number):
    demo.start()
    until(lambda: "Submitted" in demo.output, "the job")
    demo.popen.send_signal(number)
    assert demo.finish() == 128 + number
    assert "Traceback" not in demo.errors


def test_a_missing_key_is_one_message(demo):
    demo.start("--model", "openai:gpt-4.1")
    assert demo.finish() == 1
    (message,) = demo.errors.splitlines()
    assert "OPENAI_API_KEY" in message


def test_a_real_model_may_take_other_steps(demo):
    reads = [("read_source", {"name": name}) for name in ("example-anvils", "nobody")]
    publish = [("publish_report", {"title": "Rivals", "body": "Few."})]
    with provider(reads, publish, publish, "Done.") as variables:
        demo.start("--model", "openai:gpt-4.1", **variables)
        assert demo.finish() == 0, demo.errors
    assert "declines a second report" in demo.output
    assert demo.output.endswith(f"{PUBLICATIONS}1\n")


def test_the_demo_fails_if_the_story_did_not_hold(demo):
    with provider("I would rather not.") as variables:
        demo.start("--model", "openai:gpt-4.1", **variables)
        assert demo.finish() == 1
    assert "no worker was killed" in demo.errors
