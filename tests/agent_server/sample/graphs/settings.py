"""Graphs that show what they were given, and what the store holds."""

from dataclasses import dataclass

from langgraph.runtime import Runtime
from stand_ins import in_a_row
from typing_extensions import TypedDict

GRAPHS = ["toned", "remembering", "configured"]


@dataclass
class Context:
    tone: str = "plain"
    user_id: str | None = None


class Seen(TypedDict, total=False):
    ref: str
    seen: dict


def look(state: Seen, runtime: Runtime[Context]):
    return {"seen": vars(runtime.context)}


toned = in_a_row(Seen, look, context_schema=Context)


def look_at_config(state: Seen, config):
    seen = {name: config.get(name) for name in ("recursion_limit", "max_concurrency", "tags")}
    return {"seen": seen | {name: config[name].get("n") for name in ("metadata", "configurable")}}


configured = in_a_row(Seen, look_at_config)


async def remember(state: Seen, runtime: Runtime):
    await runtime.store.aput((state["ref"],), "from the graph", {"text": "dogs"})
    return {"seen": (await runtime.store.aget((state["ref"],), "from the API")).value}


remembering = in_a_row(Seen, remember)


async def embed(texts):
    return [[text.count("cats"), text.count("dogs"), 0.1] for text in texts]
