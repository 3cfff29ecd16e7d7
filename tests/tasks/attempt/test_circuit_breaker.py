"""A model or a server that is down hears from a few jobs, not from all."""

from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware

from holdover import Status
from holdover.tasks.attempt import circuit_breaker
from tests.support.project import call
from tests.support.teller import Planned
from tests.tasks.models.test_model_calls import Troubled, troubled

JOBS = [f"job{n}" for n in range(circuit_breaker.JOBS_TO_FAIL + 3)]
PAY = call("transfer", to="acme")


def with_fallback(tools):
    return create_agent(Troubled(), tools, middleware=[ModelFallbackMiddleware(Planned())])


def with_retries(tools):
    return create_agent(Planned(), tools, middleware=[ModelRetryMiddleware(initial_delay=0)])


def claim(operation_id, user=None):
    return SimpleNamespace(lease=SimpleNamespace(operation_id=operation_id), user=user)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(circuit_breaker, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def try_all(project, *turns):
    for name in JOBS:
        project.submit(*turns, id=name)
    return [project.attempt(name).status for name in JOBS]


def spared(project):
    return sum("Not tried" in project.events("backed_off", n)[0]["message"] for n in JOBS)


@pytest.mark.parametrize("method", ["tools/call", "tools/list"])
def test_a_busy_server_is_spared_until_one_job_gets_through(project, clock, method):
    project.journal.choose("fault", {"status": 429, "method": method})
    assert set(try_all(project, PAY)) == {Status.QUEUED}
    assert (len(project.journal.read("fault")), spared(project)) == (
        circuit_breaker.JOBS_TO_FAIL,
        3,
    )
    project.journal.choose("fault", None)
    clock.now += 3
    assert {project.text(name) for name in JOBS} == {"sent 10 to acme"}
    assert len(project.effects()) == len(JOBS)


def test_a_broken_tool_raises_few_questions_and_holds_up_no_other_tool(project, clock):
    project.journal.choose("fault", {"status": 503})
    assert try_all(project, PAY).count(Status.WAITING) == circuit_breaker.JOBS_TO_FAIL
    project.journal.choose("fault", None)
    project.submit(call("balance", account="a"))
    assert project.attempt().status is Status.COMPLETED


def test_a_model_that_is_down_is_spared(project, clock):
    project.agent["factory"] = f"{troubled.__module__}:troubled"
    project.journal.choose("trouble", 503)
    try_all(project, PAY)  # Each job's first turn is answered, so none is spared yet.
    assert spared(project) == 0
    for name in JOBS:
        project.attempt(name)
    tried = [n for n in JOBS if "Not tried" not in project.events("backed_off", n)[1]["message"]]
    assert tried == JOBS[: circuit_breaker.JOBS_TO_FAIL - 1]  # The last job had failed already.
    project.journal.choose("trouble", None)
    clock.now += 3
    assert project.text(JOBS[0]) == "sent 10 to acme"


def test_a_fallback_model_goes_on_being_used(project, clock):
    project.agent["factory"] = f"{__name__}:with_fallback"
    project.journal.choose("trouble", 503)
    assert set(try_all(project, PAY)) == {Status.COMPLETED}


def test_a_job_that_was_not_tried_neither_fails_nor_takes_that_for_an_answer(project, clock):
    project.agent.update(factory=f"{__name__}:with_retries", retry_for_seconds=0.1)
    project.submit(PAY)
    for name in JOBS:
        project.host._services.breaker.failed(("model", "teller"), claim(name), "Down.")
    assert [project.attempt().status for _ in range(2)] == [Status.QUEUED] * 2
    clock.now += 3
    assert project.text() == "sent 10 to acme"


def test_one_job_tries_at_a_time_and_one_jobs_or_users_failures_hold_up_no_other(clock):
    known = circuit_breaker.CircuitBreaker()

    def may_try(*who):
        try:
            known.check("it", claim(*who))
        except circuit_breaker.Halted:
            return False
        return True

    for _ in range(20):
        known.failed("it", claim("unlucky"), "Down.")
    assert may_try("other")
    clock.now += 2
    for name in JOBS:
        known.failed("it", claim(name), "Down.", 10)
    assert (may_try("first", "bob"), may_try("second", "cy")) == (True, False)
    clock.now += 9
    assert not may_try("a")
    clock.now += 1
    assert [may_try(name) for name in "aba"] == [True, False, True]
