"""The agents of the stored ledger's jobs. Do not change their graphs.

A prompt begins with a job's name. The clerk's prompt then names the tools to call.
"""

import os
import zlib
from collections import Counter
from datetime import date
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.config import get_config, get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

import holdover

IS_MAKING = bool(os.environ.get("STORED_MAKING"))


class Obedient(BaseChatModel):
    """Its reply lists the conversation's results."""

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
            name = tools[turn] if "__" in tools[turn] else f"shop__{tools[turn]}"
            call = {"name": name, "args": {"job": job}, "id": f"{job}-{turn}"}
            reply = AIMessage("", tool_calls=[call])
        else:
            reply = AIMessage(", ".join(each.text for each in messages if each.type == "tool"))
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def mail(text: str) -> str:
    """A plain tool with an effect, and no defence against repeats."""
    with Path(__file__).with_name("effects.txt").open("a") as file:
        file.write(f"mailed {text}\n")
    return f"mailed {text}"


def embed(texts):
    return [[float(word in text) for word in ("tea", "ink", "rope")] for text in texts]


def clerk(tools):
    return create_agent(Obedient(), tools)


def graph_of(function):
    """One node. `function` gets the prompt, and gives the parts of the reply."""

    def work(state):
        return {"messages": [AIMessage(", ".join(function(state["messages"][-1].text)))]}

    return StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile()


@graph_of
def reviewed(job):
    draft = FakeListChatModel(responses=["old draft" if IS_MAKING else "new draft"]).invoke(job)
    before = mail.invoke({"text": f"{job} before"})
    if job == "failed" and IS_MAKING:
        raise ValueError("The reviewer is broken.")
    return draft.text, before, interrupt("Is that right?"), mail.invoke({"text": f"{job} after"})


@graph_of
def sleeper(job):
    before = mail.invoke({"text": job})
    holdover.sleep("30m")
    return before, "woke"


@graph_of
def listener(job):
    signals = [holdover.wait_for("note")]
    before = mail.invoke({"text": job})
    signals += [holdover.wait_for("reply", timeout="3d"), holdover.wait_for("note")]
    return before, *(each["text"] for each in signals)


@graph_of
def parent(job):
    children = [holdover.start("clerk", each) for each in ("elder charge", "younger charge refund")]
    return [child.result.text for child in holdover.join(children)]


@graph_of
def librarian(job):
    store, shelf = get_store(), ("shelf", job)
    if IS_MAKING:
        store.put(shelf, "tea", {"text": "green tea", "euros": 9})
        store.put(shelf, "ink", {"text": "blue ink", "euros": 10}, ttl=24 * 60)
        store.put(shelf, "rope", {"text": "long rope", "euros": 30}, ttl=10)
    wanted = interrupt("What do you want?")
    nearest, dear = (
        store.search(shelf, query=wanted),
        store.search(shelf, filter={"euros": {"$gt": 9}}),
    )
    return " ".join(each.key for each in nearest), " ".join(each.value["text"] for each in dear)


@graph_of
def chat(job):
    before = mail.invoke({"text": job})
    answer = [interrupt("Is that right?")] if job == "chat-3" else []
    return before, *answer, get_config()["configurable"]["tone"]


class Book(MessagesState):
    text: str
    notes: dict


def write(book):
    notes = {"counts": Counter("aab"), "pair": (1, 2), "set": {3}, "day": date(2027, 1, 2)}
    return {"text": "".join(f"Line {number}.\n" for number in range(1000)), "notes": notes}


def revise(book):
    return {"text": book["text"].replace("Line 300.", "An edit.").replace("Line 700.", "Another.")}


def publish(book):
    reply = f"{interrupt('Is that right?')}, {zlib.crc32(book['text'].encode())}, {book['notes']}"
    return {"messages": [AIMessage(reply)], "text": "", "notes": {}}


editor = StateGraph(Book).add_sequence([write, revise, publish]).add_edge(START, "write")
