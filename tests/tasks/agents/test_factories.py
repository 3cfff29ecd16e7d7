import asyncio
import contextlib
import json
import os
from dataclasses import dataclass

import anyio
import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt
from langgraph_sdk.runtime import ServerRuntime

from holdover.tasks.agents import building
from holdover.tasks.agents.kept_open import KeptOpen
from holdover.testing import runner
from holdover.workers.checkup import check_up
from tests.tasks.graphs.shapes import chain, output

happened = []


@dataclass
class Tenancy:
    tenant: str


def saying(*words):
    def speak(state):
        return {"log": list(words)}

    return chain(speak)


def by_name(config):
    return saying(config["configurable"]["tenant"], config["configurable"]["user"])


def by_annotation(settings: RunnableConfig | None = None):
    return by_name(settings)


def by_unknown_annotation(settings: "elsewhere.RunnableConfig", /):  # noqa: F821
    return by_name(settings)


async def runtime_by_name(runtime):
    return saying(runtime.execution_runtime.context["tenant"], runtime.user["identity"])


@contextlib.contextmanager
def typed_runtime(config: "ServerRuntime[Tenancy]"):
    user = config.ensure_user()
    yield saying(config.execution_runtime.context.tenant, user.identity)


def all_three(server: ServerRuntime, tools, *, config, unrelated=1):
    assert "bank" in tools[0].name
    assert server.store.get(("nothing",), "here") is None
    return saying(config["configurable"]["tenant"], server.ensure_user().identity)


FACTORIES = [by_name, by_annotation, by_unknown_annotation, runtime_by_name, typed_runtime]


@pytest.mark.parametrize("factory", [*FACTORIES, all_three])
def test_each_job_gets_its_own_graph_and_check_needs_no_job(project, factory):
    project.agent["factory"] = f"{__name__}:{factory.__name__}"
    for tenant, user in [("north", "ann"), ("south", "ann"), ("south", "bo")]:
        job = {"operation_id": tenant + user, "user": user, "context": {"tenant": tenant}}
        project.client.submit("teller", input={"log": []}, **job)
        assert output(project, tenant + user) == {"log": [tenant, user]}
    finding = check_up(project.config()).findings[-1]
    assert finding.ok
    assert "no graph was built" in finding.message


def broken(config):
    return os.environ["NO_SUCH_VARIABLE"]


def test_check_reports_a_fault_that_no_job_would_mend(project):
    project.agent["factory"] = f"{__name__}:broken"
    finding = check_up(project.config()).findings[-1]
    assert (finding.ok, "NO_SUCH_VARIABLE" in finding.message) == (False, True)


def test_run_agent_and_check_build_with_the_agents_context(project):
    project.agent.update(factory=f"{__name__}:by_name", context={"tenant": "north"})
    run = runner.run(project.config(), "teller", input={"log": []}, user="ann")
    assert run.operation.result.output == {"log": ["north", "ann"]}
    assert "Its graph builds" in check_up(project.config()).findings[-1].message


@contextlib.asynccontextmanager
async def managed(config):
    def ask(state):
        happened.append("run")
        return {"log": [interrupt("Go?")]}

    async with anyio.create_task_group():
        happened.append(config["configurable"]["thread_id"])
        yield chain(ask)
    happened.append("left")
    raise OSError("The tidying failed.")


def test_a_jobs_context_manager_is_left_after_each_attempt(project):
    happened.clear()
    project.agent["factory"] = f"{__name__}:managed"
    project.client.submit("teller", input={"log": []}, operation_id="job", thread="chat")
    project.question()
    project.answer(value="yes")
    assert output(project) == {"log": ["yes"]}
    assert happened == ["chat", "run", "left"] * 2


def test_a_factory_of_tools_is_called_once(project, deploy, start):
    calls = []
    deploy(lambda tools: calls.append(tools) or saying("hello"))
    for name in ("a", "b"):
        start(name)
        assert output(project, name) == {"log": ["hello"]}
    assert len(calls) == 1


@pytest.mark.anyio
async def test_a_shared_graph_is_left_when_dropped_and_no_job_runs_it(monkeypatch):
    monkeypatch.setattr(building, "_CHECK_AGAIN_AFTER_SECONDS", -1)
    versions, left = iter("aab"), asyncio.Queue()

    async def listings():
        return [[next(versions)]]

    async def build(listed, job, exits):
        exits.callback(left.put_nowait, name := json.dumps(listed))
        await exits.enter_async_context(anyio.create_task_group())
        return name

    builder = building.Builder(listings, build, is_per_job=False)
    async with contextlib.AsyncExitStack() as running:
        old = await builder.for_job(None, running)
        assert await builder.current() is old
        new = await builder.current()
        assert new != old
        assert left.empty()
    assert await left.get() == old
    await builder.close()
    assert await left.get() == new


@pytest.mark.anyio
async def test_what_a_failing_build_had_opened_is_left():
    left = asyncio.Event()

    async def build(exits):
        exits.callback(left.set)
        raise ValueError("No graph.")

    with pytest.raises(ValueError, match="No graph"):
        await KeptOpen().open(build)
    await left.wait()
