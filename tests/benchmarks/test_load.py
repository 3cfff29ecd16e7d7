"""The agents and the table that the benchmarks of cost share."""

import asyncio

import pytest

from benchmarks.load import plain_agents
from benchmarks.load.agent import LOG_VARIABLE, Plan
from benchmarks.load.figures import Figures
from benchmarks.logs import Log


@pytest.mark.parametrize(
    ("factory", "own_calls"), [(plain_agents.plain, 0), (plain_agents.deep, 3)]
)
def test_an_agent_makes_the_calls_of_its_plan(factory, own_calls, tmp_path, monkeypatch):
    monkeypatch.setenv(LOG_VARIABLE, str(path := tmp_path / "log"))
    state = asyncio.run(factory().ainvoke({"messages": [("user", Plan(calls=2).prompt("job"))]}))
    results = [each.status for each in state["messages"] if each.type == "tool"]
    assert results == ["success"] * (own_calls + 2)
    kinds = [entry["kind"] for entry in Log(path).news()]
    assert kinds == ["build", "start", "effect", "effect", "end"]


def test_a_ratio_is_taken_within_each_round():
    figures = Figures()
    for base, other in [(1, 4), (2, 2), (10, 30)]:
        figures.add("base", {"cpu": base})
        figures.add("other", {"cpu": other})
    figures.compare("cpu", "base", "ratio")
    assert figures.table({"cpu": "CPU", "ratio": "times"}, row_per_system=True).splitlines() == [
        "|  | CPU | times |",
        "| --- | --- | --- |",
        "| base | 2 (1 to 10) |  |",
        "| other | 4 (2 to 30) | 3 (1 to 4) |",
    ]
