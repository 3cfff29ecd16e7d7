import operator
import random
from collections import Counter, deque
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

from holdover.ledger.sql import tables
from holdover.ledger.state.encoding import as_json
from holdover.tasks.checkpoints.serializer import SERIALIZER
from tests.support.exploring import SEED

DOCUMENT = random.Random(1).randbytes(500_000).hex()
BRANCHES = 110


@dataclass
class Box:
    content: Any


def any_value(chance, earlier, depth=0):
    if earlier and chance.random() < 0.3:
        return chance.choice(earlier)
    if depth > 2:
        text = chance.randbytes(chance.choice([0, 5, 200]))
        value = chance.choice([text, text.hex(), 2**70, None, 1.5, date(2027, 1, 3), []])
    else:
        items = [any_value(chance, earlier, depth + 1) for _ in range(chance.randrange(4))]
        named = {str(at): item for at, item in enumerate(items)}
        wrapped = [tuple(items), deque(items), Box(items), AIMessage("", additional_kwargs=named)]
        value = chance.choice([items, named, Counter(a=depth), *wrapped])
    earlier.append(value)
    return value


@pytest.mark.seeded
def test_any_sends_come_back_as_they_would_one_by_one():
    chance = random.Random(SEED)
    for _ in range(100):
        earlier = []
        sends = [Send("node", any_value(chance, earlier)) for _ in range(10)]
        stored = SERIALIZER.dumps_typed(sends)
        assert SERIALIZER.loads_typed(stored) == sends
        assert as_json(stored[1]) == [as_json(SERIALIZER.dumps_typed(each)[1]) for each in sends]


@pytest.mark.parametrize("shared", [DOCUMENT, [{"n": n} for n in range(9999)]], ids=type)
def test_what_branches_share_is_stored_and_read_once(shared):
    stored = SERIALIZER.dumps_typed([Send("node", Box({"n": n, "of": shared})) for n in range(50)])
    assert len(stored[1]) < len(SERIALIZER.dumps_typed(shared)[1]) + 10_000
    assert len({id(each.arg.content["of"]) for each in SERIALIZER.loads_typed(stored)}) == 1


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(TypeError, match="cannot be stored"):
        SERIALIZER.dumps_typed([Send("node", loop)] * 10)


class Review(TypedDict):
    found: Annotated[list, operator.add]


async def read(work):
    if work["n"] == 0:
        interrupt("Go on?")
    return {"found": [work["sources"] == [DOCUMENT]]}


def fan_out(_):
    return [Send("read", {"n": n, "sources": [DOCUMENT]}) for n in range(BRANCHES)]


builder = StateGraph(Review).add_node(read).add_node("beside", lambda _: {})
builder.add_node("plan", lambda _: {}).add_conditional_edges("plan", fan_out)
review = builder.add_edge(START, "plan").add_edge(START, "beside").compile()


def test_branches_whose_copies_would_be_over_the_limit_resume_and_fork(project):
    project.settings["agents"] = {"teller": {"factory": f"{__name__}:review"}}
    project.client.submit("teller", input={"found": []}, operation_id="job")
    project.question()
    project.answer(value=True)
    assert project.run().result.output == {"found": [True] * BRANCHES}
    assert "read" in {entry.node for entry in project.client.transcript("job")}
    project.client.fork("job", new_id="fork", before=2)
    assert project.question("fork")

    def stored(tx):
        columns = tables.checkpoints.c.body, tables.task_writes.c.body, tables.pieces.c.data
        return sum(len(row._mapping[c]) for c in columns for row in tx.execute(c.table.select()))

    assert project.client.backend.database.read(stored) < 1.2 * len(DOCUMENT)
