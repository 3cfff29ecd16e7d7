"""The errors of OpenAI's and Anthropic's real clients."""

import re
from operator import methodcaller

import pytest

from holdover import Status
from tests.support.project import call
from tests.tasks.models.endpoints import Anthropic, OpenAI

BOTH = [OpenAI, Anthropic]
OVERFLOW = "This model's maximum context length is 128000 tokens."
INVALID = "invalid_request_error"


def refusal(*reason, **options):
    return methodcaller("refuse", *reason, **options)


def pay_and_meet(trouble, project, api):
    api.calls, api.troubles = [call("pay", journal=str(project.folder))], [trouble]
    project.submit()


def streamed(trouble, project, api):
    """The first answer is a stream, and it breaks."""
    project.agent["model_options"]["streaming"] = True
    api.RequestHandlerClass = type("Broken", (api.RequestHandlerClass,), {"send_json": trouble})
    project.submit()
    return project.attempt()


@pytest.mark.parametrize(
    ("provider", "trouble"),
    [
        (OpenAI, refusal(500, "server_error")),
        (OpenAI, methodcaller("hang_up")),
        (Anthropic, refusal(500, "api_error")),
        (Anthropic, refusal(529, "overloaded_error")),
        (Anthropic, methodcaller("hang_up")),
    ],
)
def test_a_passing_error_is_waited_out_and_the_call_is_not_repeated(project, api, trouble):
    pay_and_meet(trouble, project, api)
    assert (project.text(), len(project.effects())) == ("done", 1)
    assert len(project.events("backed_off")) == 1
    assert [each["input_tokens"] for each in project.events("model_called")] == [7, 7]


@pytest.mark.parametrize("provider", BOTH)
def test_retry_after_is_honoured(project, api):
    pay_and_meet(refusal(429, "rate_limit_error", headers={"retry-after": 90}), project, api)
    assert project.attempt().status is Status.QUEUED
    assert [each["seconds"] for each in project.events("backed_off")] == [90]


@pytest.mark.parametrize(
    ("provider", "trouble", "words"),
    [
        (OpenAI, refusal(429, "insufficient_quota"), "HTTP 429.*billing"),
        (OpenAI, refusal(401, "invalid_api_key"), "HTTP 401.*Check the key"),
        (
            OpenAI,
            refusal(400, "context_length_exceeded", OVERFLOW),
            "HTTP 400.*too long for the model",
        ),
        (Anthropic, refusal(400, INVALID, "Your credit balance is too low"), "HTTP 400.*credit"),
        (Anthropic, refusal(402, "billing_error"), "HTTP 402.*Check the billing"),
        (Anthropic, refusal(401, "authentication_error"), "HTTP 401.*Check the key"),
        (
            Anthropic,
            refusal(400, INVALID, "prompt is too long"),
            "HTTP 400.*too long for the model",
        ),
    ],
)
def test_a_final_error_fails_at_once_and_retry_goes_on(project, api, trouble, words):
    pay_and_meet(trouble, project, api)
    assert re.search(words, project.error())
    assert project.events("backed_off") == []
    project.client.retry("job")
    assert (project.text(), len(project.effects())) == ("done", 1)


@pytest.mark.parametrize(
    ("provider", "kind", "status"),
    [
        (OpenAI, "server_error", Status.QUEUED),
        (OpenAI, "rate_limit_exceeded", Status.QUEUED),
        (OpenAI, "insufficient_quota", Status.FAILED),
        (OpenAI, INVALID, Status.FAILED),
        (Anthropic, "overloaded_error", Status.QUEUED),
        (Anthropic, "api_error", Status.QUEUED),
        (Anthropic, INVALID, Status.FAILED),
    ],
)
def test_an_error_inside_a_stream_is_judged_by_its_kind(project, api, kind, status):
    assert streamed(lambda self, *_: self.fail_in_stream(kind), project, api).status is status
    assert api.requests[0]["stream"]


@pytest.mark.parametrize("provider", BOTH)
def test_a_stream_that_is_cut_off_is_asked_for_again(project, api):
    assert streamed(lambda self, *_: self.cut_stream(), project, api).status is Status.QUEUED
