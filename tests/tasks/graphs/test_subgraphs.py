import asyncio
import itertools

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState
from langgraph.types import RetryPolicy, interrupt

from holdover.tasks.replay.fingerprints import fingerprint
from holdover.tasks.replay.paths import NO_SCOPE, Paths
from holdover.tasks.tools import entry
from tests.support.project import call
from tests.support.teller import Planned
from tests.tasks.graphs.shapes import answer_all, by_hand, chain, output, use

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, retry_on=ValueError)


def payer(tools, **options):
    """Pays the last name in the log, and then asks."""

    async def pay(state):
        return {"log": [await tools["transfer"].ainvoke({"to": state["log"][-1]})]}

    def confirm(state):
        return {"log": [interrupt(state["log"][-1])]}

    return chain(pay, confirm).compile(**options)


def changing_order(late=0.01):
    """How long `a` and `b` wait to begin: `a` is first once, and `b` ever after."""
    runs = {
        "a": itertools.chain([0], itertools.repeat(0.02)),
        "b": itertools.chain([late], itertools.repeat(0)),
    }
    return lambda name: asyncio.sleep(next(runs[name]))


def echo(question):
    return "accept", {"value": f"ok: {question.message}"}


def test_sub_agents_in_a_plain_tool_node_are_not_swapped_on_resume(project, deploy):
    def build(tools):
        sub, turn = payer(tools), changing_order()

        @tool
        async def delegate(name: str) -> str:
            """Delegate."""
            await turn(name)
            return (await sub.ainvoke({"log": [name]}))["log"][-1]

        return by_hand(delegate)

    deploy(build)
    project.submit([use("delegate", name="a"), use("delegate", name="b")])
    while project.run().questions:
        answer_all(project, echo)
    assert project.text() == "ok: sent 10 to a; ok: sent 10 to b"
    assert sorted(project.effects("to")) == [("a",), ("b",)]


@pytest.mark.parametrize("late", [0.001, 1], ids=["both had begun", "one had begun"])
def test_subgraphs_that_a_node_gathers_are_not_swapped_on_resume(project, deploy, start, late):
    def build(tools):
        sub, turn = payer(tools), changing_order(late)

        async def one(name):
            await turn(name)
            return (await sub.ainvoke({"log": [name]}))["log"][-1]

        async def both(state):
            done = await asyncio.gather(one("a"), one("b"), return_exceptions=True)
            return {"log": done}

        return chain(both)

    deploy(build)
    start()
    while project.run().questions:
        answer_all(project, echo)
    assert output(project) == {"log": ["ok: sent 10 to a", "ok: sent 10 to b"]}
    assert len(project.effects()) == 2


def test_a_subgraph_whose_input_differs_on_resume_goes_on_all_the_same(project, deploy, start):
    def build(tools):
        sub, clock = payer(tools), itertools.count()

        async def outer(state):
            return {"log": (await sub.ainvoke({"log": [next(clock), "a"]}))["log"][-1:]}

        return chain(outer)

    deploy(build)
    start()
    answer_all(project, echo)
    assert (output(project), len(project.effects())) == ({"log": ["ok: sent 10 to a"]}, 1)


def test_a_retried_node_does_not_run_its_subgraph_or_task_again(project, deploy, start):
    def build(tools):
        tries = itertools.count()

        def pay(state):
            return {"log": [tools["transfer"].invoke({"to": "a"})]}

        sub, as_task = chain(pay).compile(), task(pay)

        def flaky(state):
            log = sub.invoke({"log": []})["log"] + as_task({}).result()["log"]
            if next(tries) < 2:
                raise ValueError
            return {"log": log}

        return chain(flaky, retry_policy=AT_ONCE)

    deploy(build)
    start()
    assert (output(project), len(project.effects())) == ({"log": ["sent 10 to a"] * 2}, 2)


def test_a_retried_entrypoint_replays_its_calls(project, deploy, start):
    def build(tools):
        tries = itertools.count()

        @task
        async def pay():
            return await tools["transfer"].ainvoke({"to": "a"})

        @entrypoint(retry_policy=AT_ONCE)
        async def flow(given):
            paid = await pay()
            if next(tries) < 1:
                raise ValueError
            return {"log": [paid]}

        return flow

    deploy(build)
    start()
    assert (output(project), len(project.effects())) == ({"log": ["sent 10 to a"]}, 1)


def test_a_subgraph_with_state_takes_new_input_after_a_question(project, deploy, start):
    def build(tools):
        sub = payer(tools, checkpointer=True)

        async def outer(state):
            name = interrupt("Whom?")
            return {"log": [len((await sub.ainvoke({"log": [name]}))["log"])]}

        return chain(outer)

    deploy(build)
    for name in "ab":
        project.client.submit("teller", input={"log": []}, operation_id=name, thread="t")
        for value in (name, "ok"):
            project.question(name)
            project.answer(id=name, value=value)
        log = output(project, name)["log"]
    assert (log, project.effects("to")) == ([3, 6], [("a",), ("b",)])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_subgraph_that_stores_nothing_runs(project, deploy, start, is_async):
    def inner(state):
        return {"log": ["ran"]}

    sub = chain(inner).compile(checkpointer=False)

    def outer(state):
        return sub.invoke(state)

    async def aouter(state):
        return await sub.ainvoke(state)

    deploy(chain(aouter if is_async else outer))
    start()
    assert output(project) == {"log": ["ran"]}


def test_a_servers_tool_is_refused_in_a_graph_on_another_saver(project, deploy, start):
    def build(tools):
        async def outer(state):
            subgraph = payer(tools, checkpointer=InMemorySaver())
            try:
                return await subgraph.ainvoke({"log": ["a"]}, {"configurable": {"thread_id": "t"}})
            except Exception:
                return {"log": ["never mind"]}

        return chain(outer)

    deploy(build)
    start()
    assert "cannot find again" in project.error()
    assert project.effects() == []


def test_a_sub_agent_called_from_a_sync_tool_parks_and_goes_on(project, deploy):
    class SyncPlanned(Planned):
        def _generate(self, messages, *_, **__):
            return asyncio.run(self._agenerate(messages))

    def build(tools):
        sub = create_agent(SyncPlanned(), [tools["transfer"]])

        @tool
        def delegate(plan: str) -> str:
            """Delegate."""
            return sub.invoke({"messages": [("user", plan)]})["messages"][-1].text

        return create_agent(Planned(), [delegate])

    deploy(build)
    project.server["approval"] = True
    project.submit(use("delegate", plan=project.plan(call("transfer", to="a"))))
    answer_all(project, lambda _: ("accept",))
    assert (project.text(), len(project.effects())) == ("sent 10 to a", 1)


def test_a_deep_agents_sub_agent_needs_approval(project, deploy):
    def build(tools):
        clerk = {
            "name": "clerk",
            "description": "Pays.",
            "system_prompt": "Pay.",
            "tools": [tools["transfer"], tools["freeze"]],
            "interrupt_on": {"bank__transfer": True},
        }
        return create_deep_agent(Planned(), subagents=[clerk])

    deploy(build)
    errand = project.plan(call("freeze", account="a"), call("transfer", to="a"))
    project.submit(
        use("write_file", file_path="/note.txt", content="remember me"),
        use("task", subagent_type="clerk", description=errand),
        thread="t",
    )
    question = project.question()
    assert (question.request_type, question.tool) == ("approval", "bank__transfer")
    project.stop_host()
    project.answer()
    assert project.text().endswith("froze a; sent 10 to a")
    assert len(project.effects()) == 2
    project.submit(use("read_file", file_path="/note.txt"), id="next", thread="t")
    assert "remember me" in project.text("next")


def test_a_run_that_turns_up_after_its_checkpoint_was_given_away_is_refused():
    paths = Paths()
    a, b = (paths.label("node:1", NO_SCOPE, "try", fingerprint(name)) for name in "ab")
    paths.remember({f"node:1|{a}": False})
    assert paths.likely_self("node:1", "try", b) == a
    assert [paths.take("node:1", "try", a), paths.take("node:1", "try", a)] == [True, False]


def test_graphs_of_one_shape_with_one_input_are_not_swapped(project, deploy, start):
    def build(tools):
        def payer_of(name):
            def ask(state):
                if name == "b":
                    interrupt("Pay b?")

            async def pay(state):
                return {"log": [await tools["transfer"].ainvoke({"to": name})]}

            return chain(ask, pay).compile()

        graphs, turn = {name: payer_of(name) for name in "ab"}, changing_order(0.5)

        async def one(name):
            await turn(name)
            return (await graphs[name].ainvoke({"log": []}))["log"][0]

        async def both(state):
            return {"log": await asyncio.gather(one("a"), one("b"))}

        return chain(both)

    deploy(build)
    start()
    answer_all(project, echo)
    assert output(project) == {"log": ["sent 10 to a", "sent 10 to b"]}
    assert len(project.effects()) == 2


def test_a_subgraph_with_other_input_does_not_inherit_a_finished_run(
    project, deploy, start, monkeypatch
):
    def build(tools):
        async def pay(state):
            return {"log": [await tools["transfer"].ainvoke({"to": state["log"][0]})]}

        sub, unpaid = chain(pay).compile(), ["a", "b"]

        async def work_through(state):
            while unpaid:
                if unpaid[0] == "b":
                    interrupt("Pay b?")
                await sub.ainvoke({"log": [unpaid.pop(0)]})

        return chain(work_through)

    monkeypatch.setattr(entry, "REPLAY_PATIENCE_SECONDS", 0.1)
    deploy(build)
    start()
    answer_all(project, echo)
    assert "in place of its call" in project.error()
    assert project.effects("to") == [("a",)]


def test_tasks_that_begin_in_another_order_keep_their_own_results(project, deploy, start):
    def build(tools):
        orders = itertools.chain(["ab"], itertools.repeat("ba"))

        @task
        async def pay(name):
            if name == "b":
                interrupt("Pay b?")
            return await tools["transfer"].ainvoke({"to": name})

        @entrypoint()
        async def flow(given):
            names = next(orders)
            return dict(zip(names, await asyncio.gather(*map(pay, names)), strict=True))

        return flow

    deploy(build)
    start()
    answer_all(project, echo)
    assert output(project) == {"a": "sent 10 to a", "b": "sent 10 to b"}
    assert len(project.effects()) == 2


def test_a_sub_agent_with_state_goes_on_after_its_job_is_replaced(project, deploy):
    def build(tools):
        sub = create_agent(Planned(), [tools["transfer"]], checkpointer=True)

        async def delegate(state):
            done = await sub.ainvoke({"messages": state["messages"][-1:]})
            return {"messages": done["messages"][-1:]}

        return chain(delegate, state=MessagesState)

    deploy(build)
    project.server["approval"] = True
    project.submit(call("transfer", to="a"), thread="t")
    project.question()
    project.submit(id="next", thread="t", replace=True)
    assert "its job ended" in project.text("next")
