"""Models that hang, refuse, or go round in circles."""

import json
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent

from holdover import Status
from tests.support.journal import Journal
from tests.support.project import call
from tests.support.teller import Planned

PAY = call("transfer", to="acme")


class ProviderError(Exception):
    def __init__(self, status, headers):
        super().__init__("The provider says no")
        self.response = SimpleNamespace(status_code=status, headers=headers)


class Troubled(Planned):
    """Once it has a tool's result, it raises what the journal's `trouble` says."""

    async def _agenerate(self, messages, *args, **kwargs):
        journal = Journal(json.loads(messages[0].text)["journal"])
        if messages[-1].type == "tool" and (trouble := journal.setting("trouble")):
            if trouble == "reset":
                raise ConnectionResetError
            raise ProviderError(trouble, journal.setting("headers"))
        return await super()._agenerate(messages, *args, **kwargs)


def troubled(tools):
    return create_agent(Troubled(), tools)


def submit_with(project, trouble):
    project.agent["factory"] = f"{__name__}:troubled"
    project.journal.choose("trouble", trouble)
    project.submit(PAY)


def finishes_with_one_effect(project):
    return (project.text(), len(project.effects())) == ("sent 10 to acme", 1)


def test_a_model_that_hangs_is_asked_again_and_the_call_before_is_not(project):
    project.agent["model_timeout_seconds"] = 1
    project.journal.close("turn-1")
    project.submit(PAY)
    while not project.journal.read("turn-1"):
        assert project.attempt().status is Status.QUEUED
    assert "model_timeout_seconds" in project.events("backed_off")[-1]["message"]
    project.journal.open("turn-1")
    assert finishes_with_one_effect(project)


def test_max_model_calls_counts_across_attempts_and_a_higher_limit_goes_on(project):
    project.agent["max_model_calls"] = 2
    project.server["tools"] = {"transfer": {"approval": True}}
    project.submit(PAY, call("balance", account="a"))
    project.question()
    project.answer()
    assert "max_model_calls" in project.error()
    assert [len(project.journal.read(f"turn-{turn}")) for turn in range(3)] == [1, 1, 0]
    project.agent["max_model_calls"] = 3
    project.client.retry("job")
    assert (project.text(), len(project.effects())) == ("sent 10 to acme; a holds 100", 1)


@pytest.mark.parametrize("trouble", ["reset", 503])
def test_a_models_passing_error_is_waited_out(project, trouble):
    submit_with(project, trouble)
    assert project.attempt().status is Status.QUEUED
    project.journal.choose("trouble", None)
    assert finishes_with_one_effect(project)


def test_a_models_retry_after_is_honoured(project):
    project.journal.choose("headers", {"retry-after": "120"})
    submit_with(project, 429)
    project.attempt()
    assert [each["seconds"] for each in project.events("backed_off")] == [120]


def test_a_models_passing_errors_end_after_the_agents_retry_for_seconds(project):
    project.agent["retry_for_seconds"] = 0.5
    submit_with(project, 503)
    error = project.error()
    assert "0.5 s" in error
    assert "HTTP 503" in error


@pytest.mark.parametrize("status", [400, 401])
def test_a_models_final_error_fails_at_once_and_retry_goes_on(project, status):
    submit_with(project, status)
    assert f"HTTP {status}" in project.error()
    assert project.events("backed_off") == []
    project.journal.choose("trouble", None)
    project.client.retry("job")
    assert finishes_with_one_effect(project)
