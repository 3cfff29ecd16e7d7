"""Subclasses of built-ins in a graph's state."""

import collections
import itertools
import operator
import subprocess
import threading
import time
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypedDict

import ormsgpack
import pytest
from langgraph.types import interrupt

from holdover import HoldoverError
from holdover.tasks.checkpoints.serializer import SERIALIZER
from tests.tasks.graphs.shapes import chain, output


def again(value):
    """Twice, as what has been restored is stored again."""
    for _ in range(2):
        value = SERIALIZER.loads_typed(SERIALIZER.dumps_typed(value))
    return value


@pytest.mark.parametrize(
    "plain",
    [
        *({"a": (1,), 2: None}, OrderedDict(b=1, a=2), defaultdict(list, a=[1]), Counter("aab")),
        *([1], deque([1], 2), {1}, frozenset({1}), (1, 2), "a", b"a", 1, 2**70, 1.5),
    ],
    ids=repr,
)
def test_a_subclass_comes_back_with_its_attributes_and_no_constructor_runs(plain):
    base, made = type(plain), []

    class Own(base):
        def __init__(self, *arguments):
            made.append(self)
            if base.__init__ is not object.__init__:
                super().__init__(*arguments)

    Own.__qualname__ += repr(plain)  # A row finds its class by name.
    value = Own(*{defaultdict: [list, plain], deque: [plain, 2]}.get(base, [plain]))
    value.note = Counter("n")
    restored, restored_plain = again([value, plain])
    assert (type(restored), restored, repr(restored)) == (Own, value, repr(value))
    assert (type(restored_plain), restored_plain) == (base, plain)
    assert (type(restored.note), len(made)) == (Counter, 1)


class Tagged(str):
    __slots__ = ("tag",)


class Dotted(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Lenient(dict):
    __getattr__ = dict.get
    __setattr__ = dict.__setitem__


def test_slots_keys_order_and_keys_as_attributes_are_kept():
    key = Tagged("key")
    key.tag = 1
    ordered = OrderedDict({key: 1, frozenset("a"): 2})
    ordered.move_to_end(key)
    ordered, dotted, lenient = again([ordered, Dotted(a=1), Lenient(a=1)])
    dotted.b = 2
    assert list(ordered) == [frozenset("a"), "key"]
    assert (list(ordered)[1].tag, dotted, lenient.a) == (1, {"a": 1, "b": 2}, 1)


class Node(list):
    pass


def test_one_whose_attributes_cannot_be_stored_keeps_its_items():
    locked, looped = Node([1]), Node([2])
    locked.lock, looped.itself = threading.Lock(), looped
    restored = again([locked, looped, time.gmtime(0)])
    assert restored == [[1], [2], tuple(time.gmtime(0))]
    assert [type(each) for each in restored] == [list, list, tuple]


@dataclass
class Tally:
    n: int = 0


def tree():
    return defaultdict(tree)


@pytest.mark.parametrize(
    "factory",
    [
        *(int, set, Counter, Tally, Node, tree, partial(deque, maxlen=2)),
        *(lambda: 1.5, lambda: {"seen": []}, lambda: collections.defaultdict(lambda: [0])),
    ],
)
def test_a_defaultdict_makes_what_it_made(factory):
    restored, made = again(defaultdict(factory)), factory()
    assert (type(restored["a"]), restored["a"]) == (type(made), made)
    if isinstance(made, defaultdict):
        assert restored["a"]["b"] == made["b"]
    if isinstance(made, dict):
        assert restored["a"] is not restored["b"]


def test_a_factory_that_may_vary_is_never_called_and_says_so_when_it_is_missed():
    numbers = itertools.count()
    restored = again(defaultdict(lambda: next(numbers), a=1))
    assert (restored["a"], next(numbers)) == (1, 0)
    with pytest.raises(HoldoverError, match="lambda"):
        restored["b"]


@pytest.mark.parametrize(
    "row",
    [
        [subprocess.__name__, "Popen", False, ["true"], None, None, None],
        ["collections", "defaultdict", True, [], None, None, ["class", "subprocess", "Popen"]],
        ["collections", "defaultdict", True, [], None, None, ["class", "os", "getpid"]],
    ],
)
def test_a_row_can_name_no_other_class_or_function(row):
    data = ormsgpack.packb(ormsgpack.Ext(108, ormsgpack.packb(row)))
    with pytest.raises(HoldoverError, match="no such data class"):
        SERIALIZER.loads_typed(("msgpack", data))


class Counts(TypedDict):
    words: Annotated[Counter, operator.add]
    groups: defaultdict
    log: list


def test_they_come_back_from_a_park(project, deploy, start):
    def count(state):
        return {"words": Counter("aab"), "groups": defaultdict(list)}

    def ask(state):
        interrupt("Go?")
        return {"words": Counter("bb")}

    def report(state):
        return {"log": [state["words"].most_common(1), state["groups"]["new"]]}

    deploy(chain(count, ask, report, state=Counts))
    start()
    project.question()
    project.stop_host()
    project.answer(value=True)
    assert output(project) == {
        "words": {"a": 2, "b": 3},
        "groups": {"new": []},
        "log": [[["b", 3]], []],
    }
