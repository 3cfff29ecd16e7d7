"""The errors of the providers' real clients."""

import re
import socket
from operator import methodcaller

import pytest

from holdover import Status
from tests.support.project import call
from tests.tasks.graphs.shapes import chain
from tests.tasks.models.conftest import own_model
from tests.tasks.models.endpoints import Anthropic, Bedrock, Gemini, Ollama, OpenAI

BOTH = [OpenAI, Anthropic]
OVERFLOW = "This model's maximum context length is 128000 tokens."
INVALID = "invalid_request_error"


def refusal(*reason, **options):
    return methodcaller("refuse", *reason, **options)


def under_200(error):
    return methodcaller("send_json", 200, {"error": error})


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
        (OpenAI, under_200({"code": 502, "message": "No"})),
        (OpenAI, under_200({"code": "429", "message": "No"})),
        (OpenAI, under_200({"type": "server_error"})),
        (OpenAI, under_200("The upstream is overloaded")),
        (Anthropic, under_200({"type": "overloaded_error"})),
        (Bedrock, refusal(429, "ThrottlingException")),
        (Bedrock, refusal(503, "ServiceUnavailableException")),
        (Bedrock, methodcaller("hang_up")),
        (Gemini, refusal(503, "UNAVAILABLE")),
        (Gemini, methodcaller("hang_up")),
        (Ollama, refusal(503, "server busy")),
        (Ollama, methodcaller("fail_in_stream", "model runner has unexpectedly stopped")),
    ],
)
def test_a_passing_error_is_waited_out_and_the_call_is_not_repeated(project, api, trouble):
    pay_and_meet(trouble, project, api)
    assert (project.text(), len(project.effects())) == ("done", 1)
    assert len(project.events("backed_off")) == 1
    assert [each["input_tokens"] for each in project.events("model_called")] == [7, 7]


@pytest.mark.parametrize("provider", [*BOTH, Bedrock])
def test_retry_after_is_honoured(project, api):
    pay_and_meet(refusal(429, "rate_limit_error", headers={"retry-after": 90}), project, api)
    assert project.attempt().status is Status.QUEUED
    assert [each["seconds"] for each in project.events("backed_off")] == [90]


@pytest.mark.parametrize(
    ("provider", "trouble", "words"),
    [
        (OpenAI, refusal(429, "insufficient_quota"), "HTTP 429.*billing"),
        (OpenAI, under_200({"code": 402, "message": "Timeout of credit"}), "HTTP 402"),
        (OpenAI, under_200({"code": 429, "type": "insufficient_quota"}), "billing"),
        (Bedrock, refusal(400, "ValidationException"), "HTTP 400.*ValidationException"),
        (Bedrock, refusal(403, "AccessDeniedException"), "HTTP 403.*Check the key"),
        (Gemini, refusal(400, "INVALID_ARGUMENT"), "HTTP 400"),
        (Ollama, refusal(404, "model not found"), "HTTP 404"),
        (Ollama, methodcaller("fail_in_stream", "input exceeds the context length"), "context"),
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
        (OpenAI, 502, Status.QUEUED),
        (OpenAI, 400, Status.FAILED),
    ],
)
def test_an_error_inside_a_stream_is_judged_by_its_kind(project, api, kind, status):
    assert streamed(lambda self, *_: self.fail_in_stream(kind), project, api).status is status
    assert api.requests[0]["stream"]


@pytest.mark.parametrize("provider", BOTH)
def test_a_stream_that_is_cut_off_is_asked_for_again(project, api):
    assert streamed(lambda self, *_: self.cut_stream(), project, api).status is Status.QUEUED


@pytest.mark.parametrize(
    ("provider", "kind", "status"),
    [
        (Bedrock, "throttlingException", Status.QUEUED),
        (Bedrock, "modelStreamErrorException", Status.QUEUED),
        (Bedrock, "validationException", Status.FAILED),
        (Gemini, 503, Status.QUEUED),
        (Gemini, 400, Status.FAILED),
    ],
)
def test_so_is_one_in_a_stream_that_a_node_reads(project, api, deploy, start, kind, status):
    model = own_model(project)

    async def node(state):
        return {"log": [chunk.text async for chunk in model.astream("Write")]}

    fails = {"send_json": lambda self, *_: self.fail_in_stream(kind)}
    api.RequestHandlerClass = type("Broken", (api.RequestHandlerClass,), fails)
    deploy(chain(node))
    start()
    assert project.attempt().status is status
    assert str(kind) in str(project.client.history("job"))


@pytest.mark.parametrize("provider", [Gemini])
def test_geminis_wait_is_honoured(project, api):
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "90s"}
    pay_and_meet(refusal(429, "RESOURCE_EXHAUSTED", details=[wait]), project, api)
    project.attempt()
    assert [each["seconds"] for each in project.events("backed_off")] == [90]


@pytest.mark.parametrize("provider", [Bedrock, Gemini, Ollama])
def test_a_refused_connection_is_passing(project, api, provider):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        project.agent["model_options"] = provider.options(
            f"http://127.0.0.1:{deaf.getsockname()[1]}"
        )
        project.submit()
        assert project.attempt().status is Status.QUEUED


@pytest.mark.parametrize("provider", [OpenAI])
def test_a_client_retries_by_itself_if_the_config_says_so(project, api):
    project.agent["model_options"]["max_retries"] = 1
    pay_and_meet(refusal(500, "server_error", headers={"retry-after-ms": 1}), project, api)
    assert (project.text(), project.events("backed_off")) == ("done", [])
