"""The jobs of a soak, and what each should leave behind."""

import itertools
import json
import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

# Both are short, so that freezes outlast them and doubts are settled within a soak.
LEASE_SECONDS = 3
TIMEOUT_SECONDS = 8

# "local" stands for the agent's own plain tools.
Server = Literal["plain", "guarded", "tasks", "local"]
Tool = Literal["look", "pay", "refund", "enrol", "nap", "listen", "delegate"]
# What a client does beyond one submit. All but "fork" go through the Agent Server's API.
Script = Literal["resume", "stream", "regenerate", "edit", "rollback", "fork"]

SERVERS: tuple[Server, ...] = ("plain", "guarded", "tasks", "local")
# The tools with an effect. `refund` needs approval, and `enrol` shows the very same form twice.
QUESTIONS: dict[Tool, int] = {"pay": 0, "refund": 1, "enrol": 2}
_WEIGHTS: dict[Tool, int] = {"look": 3, "pay": 4, "refund": 2, "enrol": 1}
_LOCAL_WEIGHTS: dict[Tool, int] = _WEIGHTS | {"nap": 3, "listen": 3, "delegate": 2}
SCRIPTS: tuple[Script, ...] = get_args(Script)
# These leave steps behind, and make their calls anew.
_REPEATING: tuple[Script, ...] = ("regenerate", "edit", "rollback", "fork")
# They ask nobody, as a person who is asked anew may rightly decide otherwise.
_REPEATING_WEIGHTS: dict[Tool, int] = {"look": 1, "pay": 4}
_RESUMING_WEIGHTS: dict[Tool, int] = {"pay": 1, "refund": 2, "enrol": 2}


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
    # With a script, the job is all the operations on its thread.
    script: Script | None = None

    @property
    def repeats_steps(self) -> bool:
        return self.script in _REPEATING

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
    """One call, two in a row, or two side by side. The servers take turns.

    Of every four turns, two have no thread, one has a thread, and one has a script too.
    """
    chance = random.Random(f"jobs {seed}")
    for number, server in enumerate(itertools.cycle(SERVERS)):
        cycle, turn = divmod(number // len(SERVERS), 4)
        script = SCRIPTS[cycle % len(SCRIPTS)] if turn == 1 else None
        name = f"{server}-{number}" + (f"-{script}" if script else "")
        weights = _weights(server, script)
        tools = chance.choices(list(weights), list(weights.values()), k=2)
        first, second = (Call(tool, f"{name}/{at}") for at, tool in enumerate(tools))
        shapes = [((first,),), ((first,), (second,)), ((first, second),)]
        thread = str(uuid.uuid5(uuid.NAMESPACE_OID, name)) if turn % 2 else None
        yield Job(name, server, chance.choice(shapes), thread, script)


def _weights(server: Server, script: Script | None) -> dict[Tool, int]:
    if script in _REPEATING:
        return _REPEATING_WEIGHTS
    if script == "resume":
        return _RESUMING_WEIGHTS
    return _LOCAL_WEIGHTS if server == "local" else _WEIGHTS


def children_of(call: Call) -> list[Job]:
    """What `delegate` starts. Holdover chooses their IDs, so here they go by their items."""
    items = {server: f"{call.item}/{server}" for server in SERVERS if call.tool == "delegate"}
    return [Job(item, server, ((Call("pay", item),),)) for server, item in items.items()]


def nap_seconds(item: str) -> float:
    """Some sleeps end before the job has parked, and some outlast a lease."""
    return random.Random(item).choice([0.05, 1, LEASE_SECONDS + 1])


def signals_of(item: str) -> list[str]:
    """The data of the signals that `listen` takes, in order."""
    return [f"{item} first", f"{item} second"]


def reading(item: str) -> str:
    """What `look` returns."""
    return f"{item} is in stock"
