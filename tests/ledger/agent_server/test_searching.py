import random

import pytest

from holdover.errors import ConfigError, InvalidInput
from holdover.ledger.agent_server import searching, thread_searches, threads
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.agent_server.searching import Page
from holdover.ledger.agent_server.thread_searches import Wanted
from holdover.ledger.metadata.containment import contains
from tests.support.exploring import SCALE, SEED

SCALARS = [1, 1.0, True, "1", None, "\x00\ud800", 10**30]


def any_value(chance, depth=2):
    kind = chance.choice(["scalar", "scalar", "list", "object"]) if depth else "scalar"
    if kind == "list":
        return [any_value(chance, depth - 1) for _ in range(chance.randrange(3))]
    return any_object(chance, depth - 1) if kind == "object" else chance.choice(SCALARS)


def any_object(chance, depth=2):
    return {key: any_value(chance, depth) for key in chance.sample("ab", chance.randrange(3))}


def any_filter(chance, like, depth=1):
    if depth and chance.random() < 0.4:
        parts = [any_filter(chance, like, depth - 1) for _ in range(chance.randrange(3))]
        return {chance.choice(["$or", "$and"]): parts}
    return {
        key: chance.choice([value, {"$eq": value}, {"$contains": value}])
        for key, value in list(chance.choice(like).items())[:1]
    }


@pytest.mark.parametrize(
    ("whole", "part", "is_in"),
    [
        ({"a": [1, 2, {"b": 1, "c": 2}]}, {"a": [{"c": 2.0}, 1]}, True),
        ({"a": [{"b": 1}, {"c": 2}]}, {"a": [{"b": 1, "c": 2}]}, False),
        ({"a": [1]}, {"a": 1}, False),
        ({"a": 1}, {"a": True}, False),
        ({}, {"a": None}, False),
    ],
)
def test_containment_is_that_of_json(whole, part, is_in):
    assert contains(whole, part) is is_in


def test_a_filter_admits_what_its_operators_say():
    metadata = {"owner": "ann", "readers": ["bob", "cy"]}

    def admits(filters):
        return Scope(filters=filters).admits(None, metadata)

    assert admits({"owner": {"$eq": "ann"}, "readers": {"$contains": ["cy", "bob"]}})
    assert admits({"$or": [{"owner": "bob"}, {"readers": {"$contains": "bob"}}]})
    assert not admits({"$and": [{"owner": "ann"}, {"readers": ["bob"]}]})
    assert not admits({"owner": {"$contains": "a"}})
    assert not admits({"$or": []})
    with pytest.raises(ConfigError, match=r"\$ne"):
        admits({"owner": {"$ne": "bob"}})


@pytest.mark.seeded
def test_the_index_finds_what_a_look_at_each_thread_would(ledger, monkeypatch):
    monkeypatch.setattr(searching, "_FEW_ROWS", 4)  # So that both plans are used.
    chance = random.Random(SEED)

    def fill(tx):
        for n in range(40):
            made = threads.create(tx, f"{n:02}", chance.choice(["ann", "bob"]), any_object(chance))
            threads.merge_metadata(tx, made, any_object(chance))
        return [threads.get(tx, f"{n:02}", Scope()) for n in range(40)]

    everything = ledger.write(fill)
    like, counts = [each.metadata for each in everything], set()
    for _ in range(80 * SCALE):
        scope = Scope(chance.choice([None, "ann"]), chance.choice([{}, any_filter(chance, like)]))
        metadata = chance.choice([{}, any_object(chance), chance.choice(like)])
        expected = [
            each
            for each in everything
            if scope.admits(each.user, each.metadata) and contains(each.metadata, metadata)
        ]
        wanted, page = Wanted(scope, metadata), Page("updated_at", False, chance.randrange(2), 5)
        assert ledger.read(thread_searches.search, wanted, page) == expected[page.offset :][:5]
        assert ledger.read(thread_searches.count, wanted) == len(expected), wanted
        counts.add(len(expected))
    assert len(counts) > 5


def test_a_filter_that_the_index_cannot_decide_has_a_limit(ledger, monkeypatch):
    monkeypatch.setattr(searching, "MOST_COMPARED", 2)
    for name in "abc":
        ledger.write(threads.create, name, None, {"a": [{"b": 1}, {"c": 2}]})
    with pytest.raises(InvalidInput, match="compared with over 2"):
        ledger.read(thread_searches.count, Wanted(Scope(), {"a": [{"b": 1, "c": 2}]}))
