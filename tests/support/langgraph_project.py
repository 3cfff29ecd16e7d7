"""Writes a project as people have them for LangGraph's Agent Server."""

import json
import os
import sys
from textwrap import dedent
from unittest import mock

import pytest

GRAPH = """
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState, StateGraph

def saying(words):
    def speak(state):
        return {"messages": [AIMessage(str(words() if callable(words) else words))]}

    return StateGraph(MessagesState).add_node(speak).set_entry_point("speak")
"""


def write_project(folder, files=None, **keys):
    keys = {"graphs": {"agent": "./agent.py:graph"}} | keys
    for name, text in {"langgraph.json": json.dumps(keys), **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))
    return folder / "langgraph.json"


@pytest.fixture(autouse=True)
def forget_the_project(tmp_path, monkeypatch):
    """Its modules, import paths and variables would otherwise reach the next test."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    before = set(sys.modules)
    with mock.patch.dict(os.environ):
        yield
    added = {name: vars(sys.modules[name]) for name in sys.modules.keys() - before}
    places = {name: str((own.get("__file__"), own.get("__path__"))) for name, own in added.items()}
    for name in (name for name, place in places.items() if str(tmp_path) in place):
        del sys.modules[name]
