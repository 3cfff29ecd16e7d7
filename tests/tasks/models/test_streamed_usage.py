"""A streaming job counts its tokens on an OpenAI-compatible endpoint."""

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from holdover.records import Usage
from tests.tasks.models.conftest import own_model
from tests.tasks.models.endpoints import OpenAI, event

MODELS = []


class Streaming(OpenAI):
    """As OpenAI does, it gives the counts only if it is asked to."""

    refusal = None

    def do_POST(self):
        self.server.requests.append(request := self.read_json())
        if self.refusal and "stream_options" in request:
            return self.refuse(
                self.refusal, "invalid_request_error", "Extra inputs are not permitted"
            )
        if self.server.troubles:
            return self.server.troubles.pop(0)(self)
        chunk = {"id": self.new_id(), "object": "chat.completion.chunk", "choices": []}
        choice = {"index": 0, "delta": {"content": "ne"}, "finish_reason": "stop"}
        body = self.opening() + event(chunk | {"choices": [choice]})
        if request.get("stream_options") == {"include_usage": True}:
            body += event(chunk | {"usage": self.answer([])["usage"]})
        return self.reply(200, body + b"data: [DONE]\n\n", "text/event-stream")


class Refusing(Streaming):
    refusal = 400


class Validating(Streaming):
    refusal = 422


def sync_graph(tools):
    def reply(state):
        return {"messages": [MODELS[-1].invoke(state["messages"])]}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")


@pytest.fixture(params=["from model", "in a sync node"])
def either_agent(request, project, api):
    if request.param == "in a sync node":
        MODELS[:] = [own_model(project)]
        project.agent["factory"] = f"{__name__}:sync_graph"


def usage_of(project, job):
    project.submit(id=job, stream=True)
    assert project.text(job) == "done"
    return project.client.status(job).usage


def asked_for_counts(api):
    return ["stream_options" in request for request in api.requests]


@pytest.mark.parametrize("provider", [Streaming])
def test_tokens_are_counted_by_default(project, either_agent):
    assert usage_of(project, "job") == Usage(1, 7, 2)


@pytest.mark.parametrize("provider", [Refusing, Validating])
def test_an_endpoint_that_refuses_the_option_is_asked_for_it_once(project, api, either_agent):
    assert [usage_of(project, job) for job in ("first", "second")] == [Usage(1, 0, 0)] * 2
    assert asked_for_counts(api) == [True, False, False]


@pytest.mark.parametrize("provider", [Streaming])
def test_a_request_that_is_refused_for_another_reason_switches_nothing_off(project, api):
    api.troubles += [lambda endpoint: endpoint.refuse(400, "invalid", "Bad prompt")] * 2
    project.submit(stream=True)
    assert "Bad prompt" in project.error()
    assert usage_of(project, "next") == Usage(1, 7, 2)


@pytest.mark.parametrize("provider", [Streaming])
def test_stream_usage_false_is_honoured(project, api):
    project.agent["model_options"]["stream_usage"] = False
    usage_of(project, "job")
    assert asked_for_counts(api) == [False]
