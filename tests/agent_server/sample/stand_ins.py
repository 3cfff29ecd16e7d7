"""A model and a tool that write what they do in the journal, and wait at its gates.

The last word of the user's message is a `ref`. It names the gates `model-REF`, which is in the
middle of a reply, and `tool-REF`, which is just after the effect.
"""

import json
import os
import uuid

from langchain_core.language_models.chat_models import BaseChatModel, agenerate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

from tests.support.journal import Journal

journal = Journal(os.environ["JOURNAL"])


@tool
async def refund(ref: str) -> str:
    """Pay an order back."""
    journal.write(f"effect-{ref}")
    await journal.pass_through(f"tool-{ref}")
    return f"refunded {ref}"


class Echo(BaseChatModel):
    """To "refund REF" it calls the tool. To any other TEXT it says "You said: TEXT. Bye."."""

    @property
    def _llm_type(self):
        return "echo"

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _agenerate(self, messages, *_, **__):
        return await agenerate_from_stream(self._astream(messages))

    async def _astream(self, messages, *_, **__):
        said = next(each.text for each in reversed(messages) if each.type == "human")
        ref = (said.split() or [""])[-1]
        if messages[-1].text == f"refund {ref}":
            call = {"name": "refund", "args": json.dumps({"ref": ref}), "id": uuid.uuid4().hex}
            yield _chunk("", tool_call_chunks=[call])
            return
        yield _chunk("You said: ")
        yield _chunk(f"{messages[-1].text}.")
        if ref.isascii() and ref.isalnum() and len(ref) < 100:  # It becomes a file's name.
            await journal.pass_through(f"model-{ref}")
        yield _chunk(" Bye.")


def _chunk(text, **fields):
    return ChatGenerationChunk(message=AIMessageChunk(text, **fields))


def in_a_row(state, *nodes, **options):
    graph = StateGraph(state, **options)
    graph.add_sequence(nodes)
    graph.add_edge(START, nodes[0].__name__)
    return graph.compile()
