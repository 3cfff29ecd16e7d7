"""`run_agent` with sleeps, signals and children."""

from datetime import timedelta

import pytest

import holdover
from holdover import InvalidInput
from holdover.testing import BOUNDARIES, WAIT_BOUNDARIES, tool_call
from tests.tasks.waits.test_waits import chain

EMPTY = {"log": []}


def listen(_):
    holdover.sleep("1d")
    return {"log": [holdover.wait_for("reply", "2d"), holdover.wait_for("reply", "2d")]}


def insist(_):
    return {"log": [holdover.wait_for("reply")]}


def delegate(_):
    children = [holdover.start("payer", name) for name in "ab"]
    return {"log": [each.result.text for each in holdover.join(children)]}


def gather(_):
    children = [holdover.start("listener", input=EMPTY) for _ in range(2)]
    return {"log": [each.result.output["log"] for each in holdover.join(children)]}


listener, insister, parent, gatherer = map(chain, [listen, insist, delegate, gather])
PAYERS = {"payer": lambda name: [tool_call("bank__transfer", to=name), f"Paid {name}."]}


@pytest.fixture
def holdover_config(project):
    project.server["tools"] = {"transfer": {"approval": True}}
    project.settings["agents"] |= {
        name: {"factory": f"{__name__}:{name}"}
        for name in ("listener", "insister", "parent", "gatherer")
    } | {"payer": {"model": "no-such-provider:model", "servers": ["bank"]}}
    return project.config().path


def days(run):
    return round(run.skipped / timedelta(days=1))


@pytest.mark.parametrize("crash", WAIT_BOUNDARIES)
def test_signals_go_first_and_then_time_is_skipped(run_agent, crash):
    run = run_agent("listener", input=EMPTY, signals={"reply": [0]}, crash=crash)
    assert (run.operation.result.output["log"], days(run)) == ([0, None], 3)
    lost = [event for event in run.history if event.kind == "worker_lost"]
    assert len(lost) == (crash != "during_wait")


def test_children_share_one_clock_and_the_signals(run_agent):
    run = run_agent("gatherer", input=EMPTY, signals={"reply": ["a"]})
    assert (run.operation.result.output["log"], days(run)) == ([["a", None], [None, None]], 5)


@pytest.mark.parametrize("crash", BOUNDARIES + WAIT_BOUNDARIES)
def test_no_crash_starts_a_child_twice(run_agent, project, crash):
    answers = {"approval": "accept"}
    run = run_agent("parent", input=EMPTY, model=PAYERS, answers=answers, crash=crash)
    assert run.operation.result.output["log"] == ["Paid a.", "Paid b."]
    assert [each.operation_id for each in run.questions] == [c.operation_id for c in run.children]
    assert run.sends("bank__transfer") == len(project.effects()) == 2


def test_a_childs_open_question_ends_the_run(run_agent):
    answers = {"approval": lambda question: "accept" if question.arguments["to"] == "b" else None}
    run = run_agent("parent", input=EMPTY, model=PAYERS, answers=answers)
    statuses = [each.status for each in [run.operation, *run.children]]
    assert statuses == ["waiting", "waiting_for_input", "completed"]


def test_mistakes_in_a_test_neither_hang_nor_pass(run_agent):
    with pytest.raises(AssertionError, match="'insister' waits for the signal 'reply'"):
        run_agent("insister", input=EMPTY)
    with pytest.raises(AssertionError, match="never waited for the signal 'repyl'"):
        run_agent("listener", input=EMPTY, signals={"repyl": [1]})
    with pytest.raises(AssertionError, match="never reached during_question"):
        run_agent("listener", input=EMPTY, crash="during_question")
    with pytest.raises(InvalidInput, match="a list"):
        run_agent("listener", input=EMPTY, signals={"reply": "yes"})
    with pytest.raises(InvalidInput, match="Did you mean 'payer'"):
        run_agent("parent", input=EMPTY, model={"payr": []})
