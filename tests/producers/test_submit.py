import io
import json
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from holdover.input_checks import MAX_INPUT_BYTES
from holdover.ledger.execution import sweeps
from holdover.producers import submit
from tests.cli.fake_worker import form
from tests.support.processes import until

STATE = {"topic": "café"}
STATE_BYTES = json.dumps(STATE, ensure_ascii=False).encode()


def test_json_is_the_operation(run, fake_worker):
    submitted = run("submit", "clerk", "hi", "--user", "ann", "--thread", "t", "--json").json
    assert submitted == run("status", submitted["operation_id"], "--json").json
    assert (submitted["status"], submitted["user"], submitted["thread"]) == ("queued", "ann", "t")


def test_a_time_without_a_zone_is_this_machines(run, fake_worker):
    local = datetime.now().astimezone().replace(second=0, microsecond=0) + timedelta(hours=2)
    typed = f"{local:%Y-%m-%d %H:%M}"
    job = run("submit", "clerk", "hi", "--at", typed, "--deadline", "1h", "--json").json
    times = [datetime.fromisoformat(job[key]) for key in ("start_at", "deadline")]
    assert times == [local, local + timedelta(hours=1)]
    assert "Deadline" in run("status", job["operation_id"]).out
    assert "2h30m" in run("submit", "clerk", "hi", "--at", "noon").refusal


def test_an_id_with_other_input_is_refused(run, fake_worker):
    assert run("submit", "clerk", "hi", "--id", "op").code == 0
    assert run("submit", "clerk", "hi", "--id", "op").code == 0
    assert "'op'" in run("submit", "clerk", "bye", "--id", "op").refusal


def test_it_says_when_no_live_worker_can_take_the_job(run, fake_worker):
    alone = run("submit", "clerk", "hi")
    assert (alone.code, "holdover worker" in alone.err) == (0, True)
    fake_worker.beat()
    assert run("submit", "clerk", "hi").err == ""
    assert "No live worker has the agent 'other'" in run("submit", "other", "hi").err


@pytest.mark.parametrize("source", [STATE_BYTES.decode(), "@state.json", "-"])
def test_input_comes_from_the_line_a_file_or_stdin(run, fake_worker, folder, source):
    (folder / "state.json").write_bytes(STATE_BYTES)
    run("submit", "clerk", "--input", source, "--id", "op", stdin=STATE_BYTES)
    assert fake_worker.claim().input == STATE


def test_a_prompt_comes_from_stdin(run, fake_worker):
    run("submit", "clerk", "-", "--id", "op", stdin=b"two\nlines")
    assert fake_worker.claim().input["messages"][0]["content"] == "two\nlines"


class Endless(io.RawIOBase):
    given = 0

    def readable(self):
        return True

    def readinto(self, buffer):
        self.given += len(buffer)
        assert self.given < 2 * MAX_INPUT_BYTES
        return len(buffer)


def test_an_endless_input_is_refused_without_reading_it_all(run, fake_worker):
    assert "10 MiB" in run("submit", "clerk", "-", stdin=io.BufferedReader(Endless())).refusal


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["clerc", "hi"], "Did you mean 'clerk'?"),
        (["clerk", " "], "not empty"),
        (["clerk", "-"], "not UTF-8"),
        (["clerk", "--input", "{"], "not valid JSON"),
        (["clerk", "--input", "null"], "must be a JSON object"),
        (["clerk", "--input", "[" * 5000], "nested deeper"),
        (["clerk", "--input", "@missing.json"], "No such file"),
        (["clerk", "hi", "--id", "a\x1b[2J"], "not printable"),
    ],
)
def test_bad_input_is_refused_with_its_cause(run, fake_worker, words, cause):
    assert cause in run("submit", *words, stdin=b"\xff").refusal
    assert fake_worker.client.list() == []


@pytest.mark.parametrize("words", [[], ["hi", "--input", "{}"]])
def test_it_takes_either_a_prompt_or_an_input(run, fake_worker, words):
    assert run("submit", "clerk", *words).code == 2


def expire(fake_worker):
    fake_worker.park(form(), ttl_seconds=0.001)

    def is_expired():
        fake_worker.database.write(sweeps.expire, ["op"])
        return fake_worker.client.status("op").status == "expired"

    until(is_expired)


@pytest.mark.parametrize(
    ("settle", "code", "shown"),
    [
        (lambda fake_worker: fake_worker.complete(), 0, "All done."),
        (lambda fake_worker: fake_worker.park(form()), 3, "holdover answer q_"),
        (lambda fake_worker: fake_worker.fail(), 4, "holdover retry op"),
        (lambda fake_worker: fake_worker.client.cancel("op"), 5, "cancelled"),
        (expire, 6, "Nobody answered"),
    ],
)
def test_wait_has_an_exit_code_for_each_outcome(run, fake_worker, settle, code, shown):
    fake_worker.submit()
    settle(fake_worker)
    ran = run("submit", "clerk", "hello", "--id", "op", "--wait")
    assert (ran.code, shown in ran.out) == (code, True)


def test_off_a_terminal_wait_ends_when_the_job_asks(fake_worker, spawn):
    waiting = spawn("submit", "clerk", "hello", "--id", "op", "--wait")
    until(lambda: "No worker" in waiting.output)
    (question,) = fake_worker.park(form())
    assert waiting.wait() == 3
    assert question.question_id in waiting.output


def test_the_script_is_the_same_command(fake_worker):
    def script(*words):
        command = [sys.executable, submit.__file__, *words]
        return subprocess.run(command, capture_output=True, text=True)

    assert json.loads(script("clerk", "hi", "--id", "op", "--json").stdout)["operation_id"] == "op"
    refused = script("nobody", "hi")
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
