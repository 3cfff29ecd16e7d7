"""`holdover.testing`, as a user's tests use it."""

import subprocess
import sys

import pytest
from langchain.agents import create_agent

from holdover import InvalidInput
from holdover.testing import BOUNDARIES, tool_call
from tests.support.docs import example

PAY = [tool_call("bank__transfer", to="acme"), "Paid."]


@pytest.fixture
def holdover_config(project, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    project.server["tools"] = {
        "transfer": {"approval": True},
        "wire": {"reconcile": f"{__name__}:never_happened"},
    }
    project.settings["database"] = "${UNSET_IN_TESTS}"
    project.settings["agents"] |= {
        "configured": {"model": "no-such-provider:model", "servers": ["bank"]},
        "own_model": {"factory": f"{__name__}:with_own_model", "servers": ["bank"]},
    }
    return project.config().path


def with_own_model(tools):
    from langchain_openai import ChatOpenAI

    return create_agent(ChatOpenAI(base_url="http://127.0.0.1:9", streaming=True), tools)


def never_happened(call):
    from holdover import NotHappened

    return NotHappened()


@pytest.mark.parametrize(
    ("crash", "sends", "last_question"),
    list(zip(BOUNDARIES, [0, 1, 1, 1, 1], ["reconcile"] * 3 + ["approval"] * 2, strict=True)),
)
def test_each_boundary_loses_the_worker_where_it_says(
    run_agent, project, crash, sends, last_question
):
    run = run_agent("configured", "Pay", model=PAY, answers={"approval": "accept"}, crash=crash)
    assert run.sends("bank__transfer") == sends
    assert run.questions[-1].request_type == last_question
    lost = [event for event in run.history if event.kind == "worker_lost"]
    assert len(lost) == (crash != "during_question")
    if crash != "during_call":
        assert len(project.effects()) == sends


def test_a_factorys_own_model_follows_the_script(run_agent):
    run = run_agent("own_model", "Pay", model=PAY, answers={"approval": ("accept", {"to": "b"})})
    assert run.operation.result.text == "Paid."
    assert run.sent == [tool_call("bank__transfer", to="b")]


def test_a_repeat_is_counted(run_agent, project):
    answers = {"approval": "accept", "reconcile": "retry"}
    run = run_agent("configured", "Pay", model=PAY, answers=answers, crash="after_effect")
    assert run.sends("bank__transfer") == len(project.effects()) == 2


def test_a_list_answers_in_order_and_then_leaves_the_job_waiting(run_agent):
    model = [tool_call("bank__joint_account"), "Opened."]
    run = run_agent(
        "configured", "Open", model=model, answers={"form": [("accept", {"name": "a"})]}
    )
    assert (run.operation.status, len(run.questions)) == ("waiting_for_input", 2)


def test_the_wait_for_a_calls_timeout_is_skipped(run_agent):
    model = [tool_call("bank__wire", to="a"), "Done."]
    run = run_agent("configured", "Wire", model=model, crash="before_request")
    assert (run.operation.status, run.sends("bank__wire")) == ("completed", 1)


def test_a_crash_can_be_aimed_at_one_tool(run_agent):
    model = [tool_call("bank__freeze", account="a"), tool_call("bank__balance", account="a"), "."]
    run = run_agent(
        "configured", "Go", model=model, crash="after_effect", crash_tool="bank__balance"
    )
    assert (run.sends("bank__freeze"), run.sends("bank__balance")) == (1, 2)


def test_mistakes_in_a_test_do_not_pass_for_success(run_agent):
    with pytest.raises(AssertionError, match="never reached after_effect"):
        run_agent("configured", "Hello", model=["Hello."], crash="after_effect")
    with pytest.raises(InvalidInput, match="after_effect"):
        run_agent("configured", "Hello", model=["Hello."], crash="after_efect")
    run = run_agent("configured", "Hello", model=[])
    assert "wants turn 1" in run.operation.error.message
    with pytest.raises(AssertionError, match="no tool 'transfer'"):
        run.sends("transfer")


def test_the_manuals_example_passes_in_a_new_project(tmp_path):
    subprocess.run([sys.executable, "-m", "holdover", "init", tmp_path], check=True)
    (tmp_path / "test_orders.py").write_text(example("docs/how-to/testing.md", "def test_"))
    pytest_command = [sys.executable, "-m", "pytest", "-k", "after_effect"]
    ran = subprocess.run(pytest_command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in ran.stdout, ran.stdout
    assert len((tmp_path / "orders.txt").read_text().splitlines()) == 1


def test_a_crash_can_be_aimed_at_the_round_that_has_the_effect(run_agent, project):
    model = [tool_call("bank__loan", to="a"), "Lent."]
    answers = {"form": ("accept", {"start": "2027-01-01"})}
    options = {"answers": answers, "crash": "before_request", "crash_round": 2}
    run = run_agent("configured", "Lend", model=model, **options)
    assert [question.request_type for question in run.questions] == ["form", "reconcile"]
    assert project.effects() == []
