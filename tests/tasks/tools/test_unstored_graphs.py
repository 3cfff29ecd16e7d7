"""Tools in a subgraph that the ledger cannot continue from a checkpoint."""

import itertools
import uuid

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, RetryPolicy, interrupt

from holdover.tasks.tools import entry
from tests.tasks.graphs.shapes import chain, output

OWN_THREAD = {"configurable": {"thread_id": "own"}}
KINDS = {
    "checkpointer=False": (lambda: False, {}),
    "own thread": (lambda: None, {"config": OWN_THREAD}),
    "own saver": (InMemorySaver, {"config": OWN_THREAD}),
    "own durability": (lambda: None, {"durability": "exit"}),
}


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(entry, "REPLAY_PATIENCE_SECONDS", 0.2)


@pytest.fixture(params=KINDS)
def run(request):
    """Runs a graph as a subgraph of that kind. Its saver outlives the attempt."""
    make, options = KINDS[request.param]
    saver = make()
    return lambda graph, given: graph.copy({"checkpointer": saver}).invoke(given, **options)


def test_its_calls_are_replayed_after_a_question(project, deploy, start, mail, sent, run):
    def inner(state):
        return {"log": [mail.invoke("a"), mail.invoke("a")]}

    def outer(state):
        log = run(chain(inner).compile(), {"log": []})["log"][-2:]
        return {"log": [*log, interrupt("Done?"), mail.invoke("a")]}

    deploy(chain(outer))
    start()
    project.question()
    project.answer(value="yes")
    assert (output(project)["log"], sent) == (
        ["mailed a", "mailed a", "yes", "mailed a"],
        ["a"] * 3,
    )


def test_a_person_is_asked_after_a_crash(project, deploy, run_agent, mail, sent, run):
    def inner(state):
        return {"log": [mail.invoke("a")]}

    def outer(state):
        run(chain(inner).compile(), {"log": []})
        sent.append("continued")

    deploy(chain(outer))
    project.config()
    job = run_agent(
        "teller", input={"log": []}, crash="after_effect", answers={"reconcile": "done"}
    )
    assert (job.operation.status, len(job.questions), sent) == ("completed", 1, ["a", "continued"])


@pytest.mark.parametrize("retried", ["inner", "outer"])
def test_its_calls_are_replayed_under_a_retry_policy(
    project, deploy, start, mail, sent, run, retried
):
    tries = itertools.count()
    policy = {retried: RetryPolicy(initial_interval=0.01, jitter=False, retry_on=ValueError)}

    def inner(state):
        mail.invoke("a")
        if next(tries) < 2:
            raise ValueError
        return {"log": [mail.invoke("a")]}

    def outer(state):
        return run(chain(inner, retry_policy=policy.get("inner")).compile(), {"log": []})

    deploy(chain(outer, retry_policy=policy.get("outer")))
    start()
    assert (output(project)["log"], sent) == (["mailed a"], ["a", "a"])


def test_a_sub_agent_replays_the_calls_that_its_model_chose(project, deploy, start, mail, sent):
    class Fickle(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    def replies():
        for to in "ab":
            yield AIMessage("", tool_calls=[{"name": "mail", "args": {"to": to}, "id": to}])
            yield AIMessage(f"done {to}")

    agent = create_agent(Fickle(messages=replies()), [mail], checkpointer=False)

    async def outer(state):
        messages = (await agent.ainvoke({"messages": [f"Mail {uuid.uuid4()}"]}))["messages"]
        return {"log": [messages[-1].text, interrupt("Done?")]}

    deploy(chain(outer), local_tools={"mail": {"approval": True}})
    start()
    for answer in ({}, {"value": "yes"}):
        project.question()
        project.answer(**answer)
    assert (output(project)["log"], sent) == (["done a", "yes"], ["a"])


def test_a_runnable_with_its_own_configurable_replays_its_calls(project, deploy, start, mail, sent):
    def outer(state):
        RunnableLambda(lambda to: mail.invoke(to)).invoke("a", {"configurable": {"session": "s"}})
        interrupt("Done?")

    deploy(chain(outer))
    start()
    project.question()
    project.answer(value="yes")
    assert (output(project), sent) == ({"log": []}, ["a"])


@pytest.mark.parametrize("has_own_saver", [False, True])
def test_another_call_in_place_of_a_recorded_one_never_just_runs(
    project, deploy, start, mail, sent, has_own_saver
):
    def inner(state):
        return {"log": [mail.invoke("b" if sent else "a")]}

    subgraph = chain(inner).compile(InMemorySaver() if has_own_saver else None)

    def outer(state):
        subgraph.invoke({"log": []}, OWN_THREAD)
        interrupt("Done?")

    deploy(chain(outer))
    start()
    project.question()
    project.answer(value="yes")
    if has_own_saver:
        assert ("It returned: mailed a" in project.question().message, sent) == (True, ["a"])
        project.answer()
        assert (project.run().status, sent) == ("completed", ["a", "b"])
    else:
        assert ("in place of its call of mail" in project.error(), sent) == (True, ["a"])


def test_a_graph_that_continues_from_its_own_state_takes_no_earlier_result(
    project, deploy, start, mail, sent
):
    def first(state):
        mail.invoke("a")

    def second(state):
        mail.invoke("a")

    graph = chain(first).add_edge("first", "again").add_node("again", second)
    subgraph = graph.compile(InMemorySaver(), interrupt_before=["again"])

    def outer(state):
        is_paused = subgraph.get_state(OWN_THREAD).next
        subgraph.invoke(None if is_paused else {"log": []}, OWN_THREAD)
        interrupt("Done?")

    deploy(chain(outer))
    start()
    project.question()
    project.answer(value="yes")
    assert (project.question().request_type, sent) == ("approval", ["a"])
    project.answer()
    assert (project.run().status, sent) == ("completed", ["a", "a"])


def test_a_tool_may_pause_a_graph_on_its_own_saver(project, deploy, start, sent):
    @tool
    def pay() -> str:
        """Pay."""
        sent.append(interrupt("Whom?"))
        return "paid"

    def inner(state):
        return {"log": [pay.invoke({})]}

    def outer(state):
        subgraph = chain(inner).compile(InMemorySaver())
        (pause,) = subgraph.invoke({"log": []}, OWN_THREAD)["__interrupt__"]
        return subgraph.invoke(Command(resume=interrupt(pause.value)), OWN_THREAD)

    deploy(chain(outer))
    start()
    project.question()
    project.answer(value="ann")
    assert (output(project), sent) == ({"log": ["paid"]}, ["ann"])
