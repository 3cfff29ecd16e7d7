"""A fork runs a job again from one of its steps, and knows what has already happened."""

import contextvars
import itertools
import json
import operator
from datetime import timedelta
from typing import Annotated, Any, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

import holdover
from holdover import Conflict, InvalidInput, NotFound, Status
from holdover.ledger.retention import passes
from holdover.ledger.sql import tables
from tests.ledger.driver import at_once
from tests.support.project import asked, call, completed
from tests.support.teller import Planned


class Log(TypedDict):
    log: Annotated[list, operator.add]


class WithNewIds(Planned):
    """As a real model, it names its tool calls anew each time."""

    async def _agenerate(self, messages, *_, **__):
        calls = [each["id"] for m in messages if m.type == "ai" for each in m.tool_calls]
        assert calls == [m.tool_call_id for m in messages if m.type == "tool"]
        reply = await super()._agenerate(messages)
        for each in reply.generations[0].message.tool_calls:
            each["id"] = f"id{next(_numbers)}"
        return reply


_numbers = itertools.count()


def chain(*nodes, **options):
    return StateGraph(Log).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(**options)


def fork(project, old="job", new="fork", **options):
    return project.client.fork(old, new_id=new, **options)


def prompt(project, *turns):
    return {"messages": [{"role": "user", "content": project.plan(*turns)}]}


def prune(project):
    database = project.client.backend.database
    return sum(passes.prune(database, passes.rules_for(database, project.config(), timedelta())))


def test_identical_calls_get_their_results_once_and_a_third_needs_approval(project, either_stack):
    pay, look = call("transfer", to="acme"), call("balance", account="ann")
    project.submit(look, pay, pay)
    first = project.text()
    fork(project)
    assert project.text("fork") == first
    assert (len(project.effects()), len(project.journal.read("reading"))) == (2, 1)

    fork(project, "fork", "more", input=prompt(project, look, [pay, pay, pay]), fresh_reads=True)
    question = project.question("more")
    assert (question.request_type, question.message.count("sent 10 to acme")) == ("approval", 2)
    assert (len(project.effects()), len(project.journal.read("reading"))) == (2, 2)
    project.answer(id="more")
    project.text("more")
    assert len(project.effects()) == 3
    assert completed(project.client.status("job")) == first


def test_a_call_in_the_steps_that_are_kept_is_not_inherited_again(project):
    pay = call("transfer", to="acme")
    project.submit(pay)
    project.text()
    fork(project)
    project.text("fork")
    fork(project, "fork", "later", before=3, input=prompt(project, pay))
    project.text("later")
    assert (len(project.effects()), project.events("call_inherited", "later")) == (2, [])


def test_an_edited_call_is_found_as_it_was_asked_for(project):
    project.server["tools"] = {"transfer": {"approval": True}}
    project.submit(call("transfer", to="acme", amount=900))
    project.question()
    project.answer(amount=90)
    project.text()
    fork(project)
    assert (project.text("fork"), project.effects("amount")) == ("sent 90 to acme", [(90,)])


def test_a_parked_job_is_cancelled_and_its_approval_is_asked_for_anew(project):
    project.server["tools"] = {"transfer": {"approval": True}}
    project.submit(call("transfer", to="acme"))
    old = project.question()
    fork(project, before=2)
    assert project.client.status("job").status is Status.CANCELLED
    with pytest.raises(Conflict):
        project.client.answer(old.question_id, "accept")
    assert (project.question("fork").tool, project.effects()) == ("bank__transfer", [])


def test_a_call_that_was_parked_on_a_form_goes_on_in_the_fork(project):
    project.submit(call("loan", to="ann"))
    project.question()
    fork(project)
    assert project.question("fork").request_type == "form"
    project.answer(id="fork", start="2027-02-01")
    assert project.text("fork") == "lent to ann from 2027-02-01"
    assert len(project.journal.read("draft")) == 1
    assert project.effects("call_id") == [(project.events("call_sent")[0]["call_id"],)]


def test_a_call_in_flight_is_in_doubt_until_its_result_comes(project, either_stack):
    project.journal.close("after-effect")
    project.submit(call("transfer", to="acme"))
    attempt = project.host.begin("job", "task")
    project.journal.wait_for("effect")
    fork(project)
    assert project.question("fork").request_type == "reconcile"
    project.journal.open("after-effect")
    attempt.result(60)
    assert (project.text("fork"), len(project.effects())) == ("sent 10 to acme", 1)


def test_a_call_in_doubt_is_sent_again_with_its_first_key(project):
    project.server["tools"] = {"invoice": {"idempotency_argument": "key", "timeout_seconds": 0.5}}
    project.journal.close("after-effect")
    project.submit(call("invoice", to="acme"))
    project.attempt()
    project.journal.open("after-effect")
    fork(project)
    project.text("fork")
    first, second = project.effects("key", "call_id")
    assert first == second


def test_on_a_thread_it_becomes_the_newest_branch(project, either_stack):
    client, turns = project.client, {name: call("transfer", to=name) for name in ("a", "b", "c")}
    for name, turn in turns.items():
        project.submit(turn, id=name, thread="chat")
    project.text("a"), project.text("b")
    fork(project, "a")
    assert client.status("c").status is Status.CANCELLED
    assert project.text("fork") == "sent 10 to a"

    project.submit(turns["c"], turns["b"], id="next", thread="chat")
    assert "sent 10 to b" in project.question("next").message
    project.answer("decline", id="next")
    assert project.text("next").startswith("sent 10 to a; sent 10 to c; A person declined")
    assert project.effects("to") == [("a",), ("b",), ("c",)]
    assert {each.operation_id for each in client.transcript(thread="chat")} == {"fork", "next"}

    fork(project, "b", "back", before=3)
    assert project.text("back") == "sent 10 to a; sent 10 to b"
    shown = [(each.operation_id, each.kind) for each in client.transcript(thread="chat")]
    assert shown[-5:] == [
        ("b", "input"),
        ("b", "reply"),
        ("b", "call"),
        ("back", "reply"),
        ("back", "result"),
    ]
    assert shown[0] == ("a", "input")


def test_a_subgraph_that_keeps_state_goes_back_too(project, deploy):
    def count(state):
        return {"log": [len(state["log"])]}

    counter = chain(count, checkpointer=True)

    def outer(state):
        return {"log": [counter.invoke({"log": []})["log"]]}

    deploy(chain(outer))
    for name in ("a", "b"):
        project.client.submit("teller", input={"log": []}, operation_id=name, thread="chat")
    first, second = (project.run(name).result for name in ("a", "b"))
    assert second.output == {"log": [[0], [0, 1]]}
    for old, step, expected in (
        ("b", 0, second),
        ("a", 1, first),
        ("b", 1, second),
        ("a", 0, first),
    ):
        name = fork(project, old, f"{old}{step}", before=step).operation_id
        assert project.run(name).result == expected


def test_each_of_a_steps_parallel_nodes_runs_anew(project, deploy, start):
    ran = []

    def build(tools):
        def pay(to):
            ran.append(to)
            return {"log": [tools["transfer"].invoke({"to": to})]}

        graph = StateGraph(Log).add_node(pay)
        return graph.add_conditional_edges(START, lambda _: [Send("pay", to) for to in "ab"])

    deploy(build)
    start()
    first = project.run().result
    fork(project, before=1)
    assert (project.run("fork").result, len(ran), len(project.effects())) == (first, 4, 2)


def test_the_functional_apis_tasks_run_anew(project, deploy, start):
    ran = []

    def build(tools):
        @task
        def pay(to):
            ran.append(to)
            return tools["transfer"].invoke({"to": to})

        @entrypoint()
        def flow(_):
            return [each.result() for each in [pay("a"), pay("b")]]

        return flow

    deploy(build)
    start()
    first = project.run().result
    fork(project)
    assert (project.run("fork").result, len(ran), len(project.effects())) == (first, 4, 2)


def test_a_local_tools_command_answers_the_forks_own_tool_call(project, deploy):
    ran = []

    @tool
    def pay(runtime: ToolRuntime) -> Command:
        """Pay."""
        ran.append("pay")
        return Command(
            update={"messages": [ToolMessage("paid", tool_call_id=runtime.tool_call_id)]}
        )

    @tool
    def hand_over(runtime: ToolRuntime) -> Command:
        """Hand the conversation over."""
        said = ToolMessage("handed over", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*runtime.state["messages"], said]})

    deploy(lambda _: create_agent(WithNewIds(), [pay, hand_over]))
    project.submit({"name": "pay", "args": {}}, {"name": "hand_over", "args": {}})
    project.text()
    for old, new in (("job", "fork"), ("fork", "again")):
        fork(project, old, new)
        assert project.question(new).tool == "hand_over"
        project.answer(id=new)
        assert (project.text(new), ran) == ("paid; handed over", ["pay"])


def test_a_deep_agents_state_tools_and_sub_agents_run_again(project, deploy):
    deploy(lambda tools: create_deep_agent(WithNewIds(), list(tools.values())))
    write = {"name": "write_file", "args": {"file_path": "/notes.txt", "content": "Pay acme"}}
    work = project.plan(call("transfer", to="acme"))
    project.submit(
        write, {"name": "task", "args": {"description": work, "subagent_type": "general-purpose"}}
    )
    first = project.run().result
    for step in (0, next(e.step for e in project.client.transcript("job") if e.tool == "task")):
        name = fork(project, new=f"fork{step}", before=step).operation_id
        again = project.run(name).result
        assert (again.text, again.output["files"].keys()) == (first.text, {"/notes.txt"})
        assert [each["tool"] for each in project.events("call_inherited", name)] == [
            "bank__transfer"
        ]
    assert len(project.effects()) == 1


def test_a_tool_whose_error_failed_the_job_runs_again_only_with_approval(project, deploy, start):
    mended = []

    @tool
    def pay() -> str:
        """Pay."""
        return mended[0]

    def node(state):
        return {"log": [pay.invoke({})]}

    deploy(chain(node))
    start()
    project.error()
    mended.append("paid")
    fork(project)
    with pytest.raises(Conflict, match="the fork 'fork' has taken its place"):
        project.client.retry("job")
    assert project.client.retry_many(agent="teller").selected == 0
    assert "It failed with: IndexError" in project.question("fork").message
    project.answer(id="fork")
    assert project.run("fork").result.output == {"log": ["paid"]}


@pytest.mark.parametrize("place", ["factory", "shared thread"])
def test_a_fork_asks_first_if_a_tool_has_run_with_no_record(project, deploy, start, place):
    ran = []

    @tool
    def pay() -> str:
        """Pay."""
        ran.append("pay")
        return "paid"

    def node(state):
        if place == "shared thread":  # Such a thread has nothing of the job's context.
            contextvars.Context().run(pay.invoke, {})

    def build(config):
        if place == "factory":
            pay.invoke({})
        return chain(node)

    deploy(build, per_job=True)
    start()
    project.text()
    fork(project)
    assert (project.question("fork").request_type, ran) == ("approval", ["pay"])
    project.answer(id="fork")
    project.text("fork")
    assert ran == ["pay", "pay"]


def test_a_tool_that_stopped_at_its_own_question_begins_anew_only_with_approval(project, deploy):
    ran = []

    @holdover.tool(approvers=["boss"])
    def refund() -> str:
        ran.append("refund")
        return interrupt("Mail a receipt?")

    deploy(lambda _: create_agent(Planned(), [refund]))
    project.submit({"name": "refund", "args": {}})
    project.question()
    project.answer()
    assert project.question().request_type == "interrupt"
    fork(project)
    question = project.question("fork")
    assert (question.approvers, "did not finish" in question.message, ran) == (
        ["boss"],
        True,
        ["refund"],
    )


def test_nothing_that_was_built_on_another_state_is_inherited(project, deploy):
    class Cart(AgentState):
        cart: list

    @tool
    def add(item: str, runtime: ToolRuntime[Any, Any]) -> Command:
        """Add."""
        said = ToolMessage("added", tool_call_id=runtime.tool_call_id)
        return Command(update={"cart": [*runtime.state.get("cart", []), item], "messages": [said]})

    @holdover.tool(read_only=True)
    def count(runtime: ToolRuntime[Any, Any]) -> str:
        return str(len(runtime.state.get("cart", [])))

    deploy(lambda _: create_agent(Planned(), [add, count], state_schema=Cart))
    wrong, lamp = ({"name": "add", "args": {"item": item}} for item in ("wrong", "lamp"))
    project.submit(wrong, lamp, counting := {"name": "count", "args": {}})
    first = project.run().result
    fork(project, new="same")
    assert project.run("same").result == first
    fork(project, input=prompt(project, lamp, counting))
    project.question("fork")
    project.answer(id="fork")
    result = project.run("fork").result
    assert (result.text, result.output["cart"]) == ("added; 1", ["lamp"])


def test_a_sub_agent_in_a_read_only_tool_runs_anew_with_fresh_reads(project, deploy):
    ran = []

    def build(tools):
        @holdover.tool(read_only=True)
        async def delegate() -> str:
            ran.append("delegate")
            work = prompt(project, call("transfer", to="acme"))
            return (await create_agent(Planned(), [tools["transfer"]]).ainvoke(work))["messages"][
                -1
            ].text

        return create_agent(Planned(), [delegate])

    deploy(build)
    project.submit({"name": "delegate", "args": {}})
    project.text()
    fork(project, fresh_reads=True)
    assert (project.text("fork"), len(ran), len(project.effects())) == ("sent 10 to acme", 2, 1)


def test_it_starts_no_sooner_than_the_old_job_would_have(project):
    assert project.submit(at="30d").start_at == fork(project).start_at


def test_it_has_todays_code_and_the_old_context_with_its_changes(project, deploy):
    def version(name):
        def node(state, config):
            return {
                "messages": [AIMessage(json.dumps([name, *map(config["configurable"].get, "ab")]))]
            }

        return StateGraph(dict).add_node(node).add_edge(START, "node").compile()

    deploy(version("old"))
    project.submit(context={"a": 1, "b": 1}, labels={"batch": "monday"}, user="ann")
    project.text()
    deploy(version("new"))
    made = fork(project, context={"b": 2}, before=1)
    assert (made.user, made.labels, made.forked_from) == ("ann", {"batch": "monday"}, "job")
    assert json.loads(project.text("fork")) == ["new", 1, 2]


def test_what_a_fork_refuses(project):
    project.submit(user="ann")
    project.text()
    with pytest.raises(NotFound):
        fork(project, user="bo")
    with pytest.raises(InvalidInput, match="from 0 to 1"):
        fork(project, before=2)
    with pytest.raises(InvalidInput, match="may not set 'thread_id'"):
        fork(project, context={"thread_id": "theirs"})
    with pytest.raises(Conflict, match="Choose another ID"):
        fork(project, new="job")
    assert fork(project, user="ann").created_at == fork(project).created_at
    assert project.client.status("fork").status is Status.QUEUED
    with pytest.raises(Conflict, match="Choose another ID"):
        fork(project, before=1)


@pytest.mark.parametrize("thread", [None, "chat"])
def test_of_forks_that_race_only_one_goes_on(project, postgres, thread):
    project.settings["database"] = postgres.new_database()
    project.submit(thread=thread)
    project.text()
    at_once(*(lambda n=n: fork(project, new=f"fork{n}", before=n % 2) for n in range(6)))
    assert len(project.client.list(status="cancelled")) == 5
    project.text(project.client.list(status="queued")[0].operation_id)


@pytest.mark.parametrize("thread", [None, "chat"])
def test_pruning_waits_for_a_fork_and_then_bars_another(project, either_stack, thread):
    project.server["tools"] = {"freeze": {"approval": True}}
    pay = call("transfer", to="acme")
    project.submit(pay, thread=thread)
    project.text()
    fork(project, input=prompt(project, call("freeze", account="ann"), pay))
    asked(project.run("fork"))
    assert prune(project) == 0
    project.answer(id="fork")
    project.text("fork")
    assert len(project.effects()) == 2

    database = project.client.backend.database
    rules = passes.rules_for(database, project.config(), timedelta())
    only_the_old = type(rules)(project.client.status("fork").updated_at, (), False)
    assert sum(passes.prune(database, only_the_old)) == 1
    assert "call" in [each.kind for each in project.client.transcript("fork")]
    with pytest.raises(Conflict, match="'job' was pruned"):
        fork(project, "fork", "again")
    assert prune(project) == 1
    assert not database.read(lambda tx: tx.execute(tables.checkpoints.select()).all())


def test_a_local_tool_asks_in_a_fork_of_a_job_from_the_first_release(project, deploy):
    @tool
    def pay() -> str:
        """Pay."""
        return "paid"

    deploy(lambda _: create_agent(Planned(), [pay]))
    project.submit()
    project.text()
    as_it_was_stored = tables.inputs.update().values(stream=None)
    project.client.backend.database.write(lambda tx: tx.execute(as_it_was_stored))
    fork(project, input=prompt(project, {"name": "pay", "args": {}}))
    assert "kept no record" in project.question("fork").message
