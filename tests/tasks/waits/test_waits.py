"""A graph waits for a time, a signal or its children, and goes on on any worker."""

import asyncio
import operator
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

import holdover
from holdover import Conflict, HoldoverError, Status
from holdover.ledger import families, lifecycle
from holdover.ledger.execution import sweeps
from holdover.ledger.requests import restoring, signals
from holdover.ledger.retention import passes
from tests.support.processes import until
from tests.support.project import call
from tests.support.teller import Planned


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(*nodes):
    return StateGraph(Log).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile()


def signal(project, data=None, id="job", name="reply", key=None):
    project.client.backend.database.write(signals.send, id, name, data, key, None)


def waits(project, id="job"):
    operation = project.attempt(id)
    assert operation.status is Status.SUSPENDED, operation
    return operation.waiting_for


def log(project, id="job"):
    operation = project.run(id)
    assert operation.result, operation
    return operation.result.output["log"]


@pytest.fixture
def helper(project):
    project.settings["agents"]["helper"] = dict(project.agent)


def test_a_sleeps_end_is_fixed_when_it_is_first_reached(project, deploy, start, either_stack):
    spans = ["3d", 0.5]

    def nap(_):
        holdover.sleep(spans.pop())
        return {"log": ["rested"]}

    deploy(chain(nap))
    start()
    assert log(project) == ["rested"]
    assert (spans, project.client.status("job").waiting_for) == ([], [])


def test_signals_are_taken_once_and_in_order_though_the_node_runs_again(
    project, deploy, start, either_stack
):
    def listen(_):
        return {"log": [holdover.wait_for("reply", "1h") for _ in range(3)]}

    deploy(chain(listen))
    start()
    for data in (False, "again"):
        signal(project, data, key="first")
    signal(project, "other", name="other")
    (wait,) = waits(project)
    assert (wait.kind, wait.name) == ("signal", "reply")
    signal(project)
    waits(project)
    signal(project, [1])
    assert log(project) == [False, {}, [1]]
    signal(project, key="first")
    with pytest.raises(Conflict, match="takes no signal"):
        signal(project)
    project.client.fork("job", new_id="fork")
    assert log(project, "fork") == [False, {}, [1]]


def test_a_signal_after_the_timeout_is_left_for_the_next_wait(project, deploy, start):
    def listen(_):
        return {"log": [holdover.wait_for("reply", 0.3), holdover.wait_for("reply", 0)]}

    deploy(chain(listen))
    start()
    project.attempt()
    until(lambda: project.client.status("job").status is Status.QUEUED)
    signal(project, "late")
    assert log(project) == [None, "late"]


@pytest.mark.parametrize("answers_first", [True, False])
def test_waits_in_tools_and_subgraphs_go_beside_a_question(project, deploy, start, answers_first):
    @tool
    async def listen() -> str:
        """Listen."""
        both = await asyncio.gather(holdover.aio.wait_for("a"), holdover.aio.wait_for("b"))
        return "".join(both)

    async def inner(_):
        try:
            return {"log": [await listen.ainvoke({})]}
        except BaseException:
            return {"log": ["swallowed"]}

    graph = StateGraph(Log).add_node("ask", lambda _: {"log": [interrupt("Go?")]})
    deploy(graph.add_node("sub", chain(inner)).add_edge(START, "ask").add_edge(START, "sub"))
    start()
    assert {each.name for each in project.run().waiting_for} == {"a", "b"}
    if answers_first:
        project.answer(value="yes")
        assert len(waits(project)) == 2
    for name in "ba":
        signal(project, name, name=name)
    if not answers_first:
        assert project.client.status("job").waiting_for == []
        project.answer(value="yes")
    assert log(project) == ["yes", "ab"]


def delegating(project, *payees):
    def delegate(_):
        plans = (project.plan(call("transfer", to=each)) if each else "No plan" for each in payees)
        return {"log": [[holdover.start("helper", plan) for plan in plans]]}

    def collect(state):
        ended = holdover.join(state["log"][-1])
        return {"log": [each.result.text if each.result else each.status for each in ended]}

    return chain(delegate, collect)


def test_a_parent_wakes_once_its_last_child_has_ended_however(
    project, helper, deploy, either_stack
):
    deploy(delegating(project, "a", "a", ""))
    project.client.submit("teller", input={"log": []}, operation_id="job", user="ann")
    children = [each.operation_id for each in waits(project)]
    for child in children:
        assert project.client.status("job").status is Status.SUSPENDED
        ended = project.run(child)
        assert (ended.parent, ended.user) == ("job", "ann")
    assert log(project)[1:] == ["sent 10 to a", "sent 10 to a", "failed"]
    assert (len(project.effects()), project.client.status("job").attempts) == (2, 2)

    project.client.fork("job", new_id="fork")
    assert log(project, "fork")[1:] == log(project)[1:]
    assert len(project.client.list(agent="helper")) == 3


def test_a_join_gets_the_value_that_the_user_sees_redacted(project, helper, deploy, monkeypatch):
    monkeypatch.setenv("SHOP", "shop.example")
    deploy(delegating(project, "shop.example"), context={"shop": "${SHOP}"})
    project.client.submit("teller", input={"log": []}, operation_id="job", user="ann")
    child = waits(project)[0].operation_id
    project.run(child)
    assert log(project)[1:] == ["sent 10 to shop.example"]
    monkeypatch.delenv("SHOP")
    with holdover.Client(project.config()) as reader:
        assert reader.wait(child, user="ann").result.text == "sent 10 to ${SHOP}"
        assert reader.status("job", user="ann").result.output["log"][1:] == ["sent 10 to ${SHOP}"]


@pytest.mark.parametrize("way", ["fork", "fork at the join", "retry"])
def test_a_child_that_ended_with_its_parent_goes_on_and_repeats_nothing(
    project, helper, deploy, way
):
    project.server["tools"] = {"freeze": {"approval": True}}

    def delegate(_):
        plan = project.plan(call("transfer", to="a"), call("freeze", account="a"))
        return {"log": [holdover.start("helper", plan)]}

    def collect(state):
        return {"log": [holdover.join(state["log"])[0].result.text]}

    deploy(chain(delegate, collect))
    project.client.submit("teller", input={"log": []}, operation_id="job", deadline="1h")
    (wait,) = waits(project)
    project.question(wait.operation_id)
    if way == "retry":
        project.client.backend.database.write(
            lambda tx: lifecycle.expire(tx, tx.operation("job"), "Late")
        )
        name = project.client.retry("job").operation_id
    else:
        name = project.client.fork("job", before=0 if way == "fork" else 2).operation_id
    assert project.client.status(wait.operation_id).status is Status.CANCELLED
    (wait,) = waits(project, name)
    project.question(wait.operation_id)
    project.answer(id=wait.operation_id)
    project.text(wait.operation_id)
    assert (log(project, name)[-1], len(project.effects())) == ("sent 10 to a; froze a", 2)


def test_a_fork_knows_what_the_abandoned_children_did(project, helper, deploy, start):
    deploy(delegating(project, "a"))
    start()
    project.text(waits(project)[0].operation_id)
    project.run()
    deploy(delegating(project, "b"))
    project.client.fork("job", new_id="other")
    assert project.question("other").tool == "start__helper"

    def pay(tools):
        def itself(_):
            return {"log": [tools["transfer"].invoke({"to": "a"})]}

        return chain(itself)

    deploy(pay)
    project.client.fork("job", new_id="itself")
    assert (log(project, "itself"), len(project.effects())) == (["sent 10 to a"], 1)


def test_a_model_gets_a_childs_text_or_its_failure(project, helper, deploy):
    deploy(lambda tools: create_agent(Planned(), list(tools.values())), agents=["helper"])
    prompts = project.plan(call("transfer", to="a")), "No plan"
    project.submit([{"name": "agent__helper", "args": {"prompt": each}} for each in prompts])
    for wait in waits(project):
        project.run(wait.operation_id)
    assert project.text().startswith("sent 10 to a; The agent's job is failed.")
    project.client.fork("job", new_id="fork")
    assert (project.text("fork"), len(project.effects())) == (project.text(), 1)


def test_a_family_is_pruned_from_the_top(project, helper, deploy, start):
    deploy(delegating(project, "a"))
    start()
    project.text(waits(project)[0].operation_id)
    database = project.client.backend.database

    def prune():
        return sum(
            passes.prune(database, passes.rules_for(database, project.config(), timedelta()))
        )

    assert prune() == 0
    assert log(project)[1:] == ["sent 10 to a"]
    assert prune() == 2


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: holdover.sleep("soon"), "Cannot read the span 'soon'"),
        (lambda: holdover.sleep(float("inf")), "out of range"),
        (lambda: holdover.start("helpr", "Hi"), "Did you mean 'helper'"),
        (lambda: holdover.start("helper", "x" * 11 * 2**20), "over 10 MiB"),
        (lambda: holdover.join(["job"]), "not a child of this job"),
        (lambda: [holdover.start("helper", "Hi") for _ in range(3)], "may have 2 children"),
    ],
)
def test_a_bad_wait_fails_the_job_and_says_why(
    project, helper, deploy, start, monkeypatch, attempt, words
):
    monkeypatch.setattr(families, "MOST_CHILDREN", 2)

    def node(_):
        attempt()

    deploy(chain(node))
    start()
    assert words in project.error()


def test_a_family_has_a_greatest_depth_and_is_cancelled_as_one(project, deploy, start, monkeypatch):
    monkeypatch.setattr(families, "DEEPEST", 2)

    def node(_):
        try:
            holdover.join([holdover.start("teller", input={"log": []})])
        except HoldoverError as error:
            holdover.wait_for(str(error))

    deploy(chain(node))
    start()
    (last,) = waits(project, waits(project, waits(project)[0].operation_id)[0].operation_id)
    assert "2 generations deep" in last.name
    project.client.cancel("job")
    assert [each.status for each in project.client.list()] == ["cancelled"] * 3


@pytest.mark.parametrize("way", ["deadline", "replace"])
def test_a_waiting_parent_keeps_its_thread_and_no_limit_and_ends_with_its_children(
    project, helper, deploy, way
):
    deploy(delegating(project, "a"), max_running=1)
    client, job = project.client, {"agent": "teller", "input": {"log": []}}
    client.submit(**job, operation_id="job", thread="chat", deadline="1h")
    (wait,) = waits(project)
    client.submit(**job, operation_id="other")
    waits(project, "other")
    assert client.submit(**job, operation_id="next", thread="chat").delay.behind == "job"

    def an_hour_later(tx):
        tx.now += timedelta(hours=1)
        sweeps.expire(tx, sweeps.out_of_time(tx))

    if way == "deadline":
        client.backend.database.write(an_hour_later)
    else:
        client.submit(**job, thread="chat", replace=True)
    ended = [client.status(name) for name in ("job", wait.operation_id)]
    assert [each.status for each in ended] == [
        "expired" if way == "deadline" else "cancelled",
        "cancelled",
    ]
    assert ended[0].waiting_for == []


def test_waits_side_by_side_keep_their_own_ends_in_any_order(project, deploy, start):
    spans, woke = ["3d", 0.3], []

    async def nap(span):
        await holdover.aio.sleep(span)
        woke.append(span)

    async def node(_):
        spans.reverse()
        await asyncio.gather(*map(nap, spans))

    deploy(chain(node))
    start()
    until(lambda: project.attempt() and woke)
    assert (woke, project.client.status("job").status) == ([0.3], "waiting")


def test_the_first_of_two_waits_wins_a_race(project, deploy, start):
    async def node(_):
        both = [asyncio.create_task(holdover.aio.wait_for(name)) for name in ("yes", "no")]
        done, rest = await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        for each in rest:
            each.cancel()
        return {"log": [done.pop().result()]}

    deploy(chain(node))
    start()
    assert {each.name for each in waits(project)} == {"yes", "no"}
    signal(project, "No", name="no")
    assert log(project) == ["No"]


def test_a_replaced_jobs_model_is_not_told_that_its_delegation_was_not_run(project, helper, deploy):
    deploy(lambda tools: create_agent(Planned(), list(tools.values())), agents=["helper"])
    project.submit({"name": "agent__helper", "args": {"prompt": project.plan()}}, thread="chat")
    waits(project)
    project.submit(id="next", thread="chat", replace=True)
    assert "may have had its effect" in project.text("next")


@pytest.mark.parametrize("step", [0, 2])
def test_a_fork_of_a_failed_parent_lets_only_its_kept_children_go_on(
    project, helper, deploy, start, step
):
    def delegate(_):
        holdover.start("helper", project.plan(call("transfer", to="a")))

    def then(_):
        raise ValueError

    deploy(chain(delegate, then))
    start()
    project.error()
    graph = StateGraph(Log).add_sequence([("delegate", lambda _: None), ("then", lambda _: None)])
    deploy(graph.add_edge(START, "delegate"))
    project.client.fork("job", new_id="fork", before=step)
    project.run("fork")
    children = [each.status for each in project.client.list(agent="helper")]
    assert children == (["queued", "cancelled"] if step else ["cancelled"])


def test_a_forks_child_asks_before_it_repeats_an_abandoned_call(project, helper, deploy):
    project.submit(call("transfer", to="a"))
    project.text()
    deploy(delegating(project, "a"))
    project.client.fork("job", new_id="fork", input={"log": []})
    question = project.question(waits(project, "fork")[0].operation_id)
    assert (question.tool, len(project.effects())) == ("bank__transfer", 1)


def test_a_child_that_a_restore_has_forgotten_asks_before_its_calls(project, helper, deploy, start):
    deploy(delegating(project, "a"))
    start()
    project.client.backend.database.write(restoring.after_restore)
    assert project.question(waits(project)[0].operation_id).request_type == "reconcile"


def test_a_retry_joins_a_child_that_has_been_mended(project, helper, deploy, start):
    def node(_):
        (child,) = holdover.join([holdover.start("helper", project.plan())])
        return {"log": [child.result.output]}

    deploy(chain(node))
    start()
    (wait,) = waits(project)
    database = project.client.backend.database
    database.write(lambda tx: lifecycle.expire(tx, tx.operation(wait.operation_id), "Late"))
    project.error()
    for name in (wait.operation_id, "job"):
        project.client.retry(name)
        project.run(name)
    assert log(project) == [{}]
