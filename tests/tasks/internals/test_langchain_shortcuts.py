import asyncio
import inspect

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import StructuredTool, tool

from holdover.tasks.internals import langchain_shortcuts


@pytest.fixture(autouse=True)
def _installed():
    langchain_shortcuts.install()


def test_a_tools_functions_are_inspected_once(monkeypatch):
    @tool
    def greet(name: str, config: RunnableConfig) -> str:
        """Greets."""
        return f"{config['configurable']['word']} {name}"

    assert greet.invoke({"name": "Ada"}, {"word": "Hello"}) == "Hello Ada"
    inspected, signature = [], inspect.signature
    monkeypatch.setattr(
        inspect, "signature", lambda of, **how: inspected.append(of) or signature(of, **how)
    )
    assert greet.invoke({"name": "Ada"}, {"word": "Bye"}) == "Bye Ada"
    assert not [each for each in inspected if inspect.isroutine(each)]


def test_a_hint_that_is_defined_later_still_counts(monkeypatch):
    def word(config: "DefinedLater" = None):  # noqa: F821
        return config and config["configurable"]["word"]

    said = StructuredTool(name="word", func=word, args_schema={"type": "object"})
    assert said.invoke({}, {"word": "Hello"}) is None
    monkeypatch.setitem(globals(), "DefinedLater", RunnableConfig)
    assert said.invoke({}, {"word": "Hello"}) == "Hello"


def test_a_chains_end_reaches_a_handler_beside_one_that_ignores_it():
    ends = []

    class Listening(BaseCallbackHandler):
        def on_chain_end(self, outputs, **_):
            ends.append(outputs)

    class Ignoring(Listening):
        ignore_chain = True

    asyncio.run(RunnableLambda(str).ainvoke(1, {"callbacks": [Ignoring(), Listening()]}))
    assert ends == ["1"]
