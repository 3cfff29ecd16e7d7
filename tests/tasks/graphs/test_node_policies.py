"""Error handlers, caches, and the ways to hand a graph over."""

import contextlib
import itertools

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.types import CachePolicy, interrupt

from tests.tasks.graphs.shapes import chain, output


def test_a_job_goes_on_in_the_error_handler_that_had_taken_over(project, deploy, start):
    def build(tools):
        tries = itertools.count()

        def pay(state):
            if next(tries) == 0:
                raise ValueError
            return {"log": [tools["transfer"].invoke({"to": "a"})]}

        def fall_back(state):
            return {"log": [tools["transfer"].invoke({"to": "a"}), interrupt("Noted?")]}

        return chain(pay, error_handler=fall_back)

    deploy(build)
    start()
    project.question()
    project.answer(value="yes")
    assert (output(project), len(project.effects())) == ({"log": ["sent 10 to a", "yes"]}, 1)


def test_what_a_node_makes_of_a_question_is_not_cached(project, deploy, start):
    def careless(state):
        try:
            return {"log": [interrupt("Go?")]}
        except Exception:
            return {"log": ["never mind"]}

    deploy(chain(careless, cache_policy=CachePolicy()).compile(cache=InMemoryCache()))
    start()
    project.question()
    project.answer(value="yes")
    assert output(project) == {"log": ["yes"]}


def saying(words):
    def node(state):
        return {"log": [words]}

    return chain(node)


@contextlib.asynccontextmanager
async def managed():
    yield saying("hello").compile()


def configured(config):
    return saying(config["configurable"]["greeting"])


@pytest.mark.parametrize("factory", ["managed", "configured"])
def test_the_factories_of_langgraphs_own_server_work(project, start, factory):
    project.agent.update(factory=f"{__name__}:{factory}", context={"greeting": "hello"})
    start()
    assert output(project) == {"log": ["hello"]}
