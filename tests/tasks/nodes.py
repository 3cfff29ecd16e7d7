"""Graphs whose nodes call tools themselves, steered by the journal that their prompt names."""

import json

from langgraph.graph import START, MessagesState, StateGraph

from tests.support.journal import Journal


def journal_of(state):
    return Journal(json.loads(state["messages"][0].text)["journal"])


def tool_named(tools, name):
    return next(tool for tool in tools if tool.name == f"bank__{name}")


def side_by_side(*nodes, **options):
    graph = StateGraph(MessagesState)
    for node in nodes:
        graph.add_node(node.__name__, node, **options).add_edge(START, node.__name__)
    return graph


def saying(words):
    return {"messages": [("ai", words)]}
