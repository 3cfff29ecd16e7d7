"""The agents of the stored ledger's jobs. Do not change their graphs.

A prompt is a job's name and then the tools to call. The reply lists the conversation's results.
"""

import os

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


class Obedient(BaseChatModel):
    @property
    def _llm_type(self):
        return "obedient"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        start = max(at for at, message in enumerate(messages) if message.type == "human")
        job, *tools = messages[start].text.split()
        turn = sum(message.type == "ai" for message in messages[start:])
        if turn < len(tools):
            call = {"name": f"shop__{tools[turn]}", "args": {"job": job}, "id": f"{job}-{turn}"}
            reply = AIMessage("", tool_calls=[call])
        else:
            reply = AIMessage(", ".join(each.text for each in messages if each.type == "tool"))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def clerk(tools):
    return create_agent(Obedient(), tools)


def reviewed(tools):
    def review(state):
        if state["messages"][0].text.startswith("failed") and os.environ.get("STORED_MAKING"):
            raise ValueError("The reviewer is broken.")
        verdict = interrupt("Is that right?")
        return {"messages": [AIMessage(f"{state['messages'][-1].text}: {verdict}")]}

    graph = StateGraph(MessagesState).add_sequence([("clerk", clerk(tools)), review])
    return graph.add_edge(START, "clerk")
