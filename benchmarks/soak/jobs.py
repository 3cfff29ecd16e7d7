"""The jobs of a soak, and what each should leave behind."""

import itertools
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

# Both are short, so that freezes outlast them and doubts are settled within a soak.
LEASE_SECONDS = 3
TIMEOUT_SECONDS = 8

# "local" stands for the agent's own plain tools.
Server = Literal["plain", "guarded", "tasks", "local"]
Tool = Literal["look", "pay", "refund", "enrol", "nap", "listen", "delegate"]

SERVERS: tuple[Server, ...] = ("plain", "guarded", "tasks", "local")
# The tools with an effect. `refund` needs approval, and `enrol` shows the very same form twice.
QUESTIONS: dict[Tool, int] = {"pay": 0, "refund": 1, "enrol": 2}
_WEIGHTS: dict[Tool, int] = {"look": 3, "pay": 4, "refund": 2, "enrol": 1}
_LOCAL_WEIGHTS: dict[Tool, int] = _WEIGHTS | {"nap": 3, "listen": 3, "delegate": 2}


@dataclass(frozen=True)
class Call:
    tool: Tool
    # Names the effect apart from Holdover's call ID, which is among the things on trial.
    item: str


@dataclass(frozen=True)
class Job:
    operation_id: str
    server: Server
    turns: tuple[tuple[Call, ...], ...]
    thread: str | None = None

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.turns for call in turn]

    @property
    def prompt(self) -> str:
        return json.dumps(
            [
                [{"name": f"{self.server}__{c.tool}", "args": {"item": c.item}} for c in turn]
                for turn in self.turns
            ]
        )


def endless_jobs(seed: int) -> Iterator[Job]:
    """One call, two in a row, or two side by side. The servers take turns. Half have a thread."""
    chance = random.Random(f"jobs {seed}")
    for number, server in enumerate(itertools.cycle(SERVERS)):
        name = f"{server}-{number}"
        weights = _LOCAL_WEIGHTS if server == "local" else _WEIGHTS
        tools = chance.choices(list(weights), list(weights.values()), k=2)
        first, second = (Call(tool, f"{name}/{at}") for at, tool in enumerate(tools))
        shapes = [((first,),), ((first,), (second,)), ((first, second),)]
        yield Job(name, server, chance.choice(shapes), name if number // len(SERVERS) % 2 else None)


def children_of(call: Call) -> list[Job]:
    """What `delegate` starts. Holdover chooses their IDs, so here they go by their items."""
    items = {server: f"{call.item}/{server}" for server in SERVERS if call.tool == "delegate"}
    return [Job(item, server, ((Call("pay", item),),)) for server, item in items.items()]


def nap_seconds(item: str) -> float:
    """Some end before the job has parked, and some outlast a lease."""
    return random.Random(item).choice([0.05, 1, LEASE_SECONDS + 1])


def signals_of(item: str) -> list[str]:
    """The data of those that `listen` takes, in order."""
    return [f"{item} first", f"{item} second"]


def reading(item: str) -> str:
    """What `look` returns."""
    return f"{item} is in stock"
