"""Small graphs, of the shapes that users build."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from holdover import Status
from tests.support.teller import Planned


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(*nodes, state=Log, **options):
    graph = StateGraph(state)
    for before, node in zip([None, *nodes], nodes, strict=False):
        graph.add_node(node, **options).add_edge(
            before.__name__ if before else START, node.__name__
        )
    return graph


def by_hand(*tools):
    """A model and a plain ToolNode, which runs all of a turn's calls in one task."""

    async def model(state):
        return {"messages": [await Planned().ainvoke(state["messages"])]}

    graph = chain(model, state=MessagesState).add_node("tools", ToolNode(tools))
    return graph.add_conditional_edges("model", tools_condition).add_edge("tools", "model")


def use(name, /, **arguments):
    return {"name": name, "args": arguments}


def output(project, id="job"):
    operation = project.run(id)
    assert operation.status is Status.COMPLETED, operation
    return operation.result.output


def answer_all(project, reply):
    """`reply(question)` gives the action and its fields. Returns the questions."""
    questions = project.run().questions
    for question in reversed(questions):
        project.client.answer(question.question_id, *reply(question))
    return questions
