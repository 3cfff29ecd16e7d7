"""A job that ends on a reply of no use has failed, and a retry asks the model again."""

from operator import methodcaller

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from tests.support.project import call
from tests.tasks.graphs.shapes import chain
from tests.tasks.models.conftest import own_model
from tests.tasks.models.endpoints import Anthropic, Bedrock, Gemini, Ollama, OpenAI

BROKEN = methodcaller("call_with_broken_json")


def pay_and_meet(project, api, *troubles):
    api.calls, api.troubles = [call("pay", journal=str(project.folder))], list(troubles)
    project.submit(thread="chat")


def cut_off(content=""):
    return AIMessage(content, response_metadata={"finish_reason": "length"})


def writer(*replies):
    model = GenericFakeChatModel(messages=iter(replies))

    def write(state):
        return {"messages": [model.invoke(state["messages"])]}

    return write


@pytest.fixture
def send():
    @tool
    def send(text: str) -> str:
        """Send."""
        send.metadata["sent"].append(text)
        return "sent"

    send.metadata = {"sent": []}
    return send


@pytest.mark.parametrize(
    ("provider", "reason", "words"),
    [
        (OpenAI, "length", "cut off"),
        (OpenAI, "content_filter", "filtered"),
        (Anthropic, "max_tokens", "cut off"),
        (Anthropic, "refusal", "filtered"),
        (Bedrock, "guardrail_intervened", "filtered"),
        (Gemini, "MAX_TOKENS", "cut off"),
        (Gemini, "RECITATION", "filtered"),
        (Gemini, "a blocked prompt", "filtered"),
        (Ollama, "length", "cut off"),
    ],
)
def test_an_empty_reply_fails_and_each_retry_asks_again(project, api, reason, words):
    pay_and_meet(project, api, *[methodcaller("say_nothing", reason)] * 2)
    for _ in range(2):
        assert words in project.error()
        project.client.retry("job")
    assert (project.text(), len(project.effects()), len(api.requests)) == ("done", 1, 4)


def with_a_later_step(model, tools):
    return create_agent(model, tools, middleware=[TodoListMiddleware()])


def as_a_subgraph(model, tools):
    graph = StateGraph(MessagesState).add_node("agent", with_a_later_step(model, tools))
    return graph.add_edge(START, "agent")


@pytest.mark.parametrize("provider", [OpenAI])
@pytest.mark.parametrize(
    "build", [create_agent, with_a_later_step, as_a_subgraph, create_deep_agent]
)
def test_a_factorys_graph_goes_back_to_its_model(project, api, deploy, build):
    model = own_model(project)
    deploy(lambda tools: build(model, [tools["pay"]]))
    pay_and_meet(project, api, BROKEN, BROKEN)
    for _ in range(2):
        assert "cannot be parsed" in project.error()
        project.client.retry("job")
    assert (project.text(), len(project.effects())) == ("done", 1)
    assert api.requests[-1]["messages"] == api.requests[1]["messages"]


@pytest.mark.parametrize("provider", [OpenAI])
def test_a_model_agent_first_tells_its_model(project, api):
    pay_and_meet(project, api, BROKEN)
    assert project.text() == "done"
    assert "not a valid JSON object" in api.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("provider", [Gemini])
def test_so_it_does_of_a_call_that_the_provider_held_back(project, api):
    pay_and_meet(project, api, methodcaller("say_nothing", "MALFORMED_FUNCTION_CALL"))
    assert project.text() == "done"
    assert "malformed" in str(api.requests[-1]["contents"][-1])


@pytest.mark.parametrize("provider", [OpenAI])
@pytest.mark.parametrize("by_hand", [False, True])
def test_the_thread_goes_on_after_a_broken_call(project, api, deploy, by_hand):
    if by_hand:
        model = own_model(project)

        def write(state):
            return {"messages": [model.invoke(["Go", *state["messages"]])]}

        deploy(chain(write, state=MessagesState))
    pay_and_meet(project, api, *[BROKEN] * (1 if by_hand else 3))
    assert "cannot be parsed" in project.error()
    project.submit(id="next", thread="chat")
    assert project.text("next") == "done"


def test_a_reply_that_was_cut_off_but_says_something_counts(project, deploy):
    deploy(chain(writer(cut_off("Once upon")), state=MessagesState))
    project.submit()
    assert project.text() == "Once upon"


def test_a_graph_may_deal_with_such_a_reply_itself(project, deploy):
    def apologize(state):
        return {"messages": [AIMessage("Sorry")]}

    deploy(chain(writer(cut_off()), apologize, state=MessagesState))
    project.submit()
    assert project.text() == "Sorry"


def test_a_retry_does_not_repeat_a_call_before_the_reply_in_its_node(project, deploy, send):
    write = writer(cut_off(), "done")

    def node(state):
        send.invoke("first")
        return write(state)

    deploy(chain(node, state=MessagesState))
    project.submit()
    project.error()
    project.client.retry("job")
    assert (project.text(), send.metadata["sent"]) == ("done", ["first"])


def test_nor_a_call_in_a_step_after_it(project, deploy, send):
    def publish(state):
        send.invoke("last")

    deploy(chain(writer(cut_off(), "done"), publish, state=MessagesState))
    project.submit()
    assert "submit a new job" in project.error()
    project.client.retry("job")
    assert "submit a new job" in project.error()
    assert send.metadata["sent"] == ["last"]


def test_no_retry_is_promised_once_its_own_node_has_used_the_reply(project, deploy, send):
    write = writer(cut_off(), "done")

    def node(state):
        update = write(state)
        send.invoke(update["messages"][0].text)
        return update

    deploy(chain(node, state=MessagesState))
    project.submit()
    assert "submit a new job" in project.error()


def test_an_earlier_jobs_reply_fails_no_later_one(project, deploy):
    deploy(chain(writer(cut_off()), state=MessagesState))
    project.submit(thread="chat")
    project.error()

    def idle(state):
        return {}

    deploy(chain(idle, state=MessagesState))
    project.client.submit("teller", input={"messages": []}, operation_id="next", thread="chat")
    assert project.text("next") == ""
