"""A graph changes while a job is parked in it."""

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

from holdover.tasks.tools import entry
from tests.tasks.graphs.shapes import Log, chain, output

DONE = {"log": ["sent 10 to a", "yes"]}


def pays(tools):
    def pay(state):
        return {"log": [tools["transfer"].invoke({"to": "a"}), interrupt("Sure?")]}

    return pay


def plain(name):
    return lambda tools: StateGraph(Log).add_node(name, pays(tools)).add_edge(START, name)


def sent(name):
    def build(tools):
        graph = StateGraph(Log).add_node(name, pays(tools))
        return graph.add_conditional_edges(START, lambda state: [Send(name, state)])

    return build


def nested(name):
    def build(tools):
        return StateGraph(Log).add_node("pay", plain(name)(tools).compile()).add_edge(START, "pay")

    return build


def joined(tools):
    graph = plain("pay")(tools).add_node("x", lambda _: None).add_node("y", lambda _: None)
    return graph.add_edge(["x", "y"], "pay")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (plain("pay"), plain("settle"), "'pay'"),
        (sent("pay"), sent("settle"), "'pay'"),
        (nested("inner"), nested("renamed"), "'inner'"),
        (plain("pay"), joined, "edges into the node 'pay'"),
        (plain("pay"), nested("inner"), "in place of its call"),
        (nested("inner"), plain("pay"), "in place of its call"),
    ],
)
def test_it_fails_with_the_cause_and_finishes_after_a_rollback(
    project, deploy, start, monkeypatch, old, new, cause
):
    monkeypatch.setattr(entry, "REPLAY_PATIENCE_SECONDS", 0.1)
    deploy(old)
    start()
    project.question()
    project.answer(value="yes")
    deploy(new)
    assert cause in project.error()
    deploy(old)
    project.client.retry("job")
    assert (output(project), len(project.effects())) == (DONE, 1)


def test_a_deferred_node_is_not_skipped_once_it_is_no_longer_deferred(project, deploy, start):
    def build(defer):
        def graph(tools):
            made = StateGraph(Log).add_node("first", lambda _: None).add_node("pay", pays(tools))
            made.add_node("ready", lambda _: None).add_node("last", lambda _: None, defer=defer)
            edges = [(START, "first"), ("first", "ready"), ("ready", "pay"), ("first", "last")]
            for edge in edges:
                made.add_edge(*edge)
            return made

        return graph

    deploy(build(True))
    start()
    project.question()
    project.answer(value="yes")
    deploy(build(False))
    assert "'last'" in project.error()


def test_a_node_added_further_on_is_run(project, deploy, start):
    def thank(state):
        return {"log": ["thanks"]}

    deploy(plain("pay"))
    start()
    project.question()
    project.answer(value="yes")
    deploy(lambda tools: chain(pays(tools), thank))
    assert output(project) == {"log": [*DONE["log"], "thanks"]}


def test_a_router_that_raised_has_not_reached_the_end(project, deploy, start):
    def build(route):
        def graph(tools):
            def pay(state):
                return {"log": [tools["transfer"].invoke({"to": "a"})]}

            last = chain(pay).add_node("last", lambda _: {"log": ["yes"]})
            return last.add_conditional_edges("pay", route)

        return graph

    deploy(build(lambda _: 1 / 0))
    start()
    for _ in range(2):
        assert "ZeroDivisionError" in project.error()
        project.client.retry("job")
    deploy(build(lambda _: "last"))
    assert (output(project), len(project.effects())) == (DONE, 1)
