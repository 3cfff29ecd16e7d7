"""A model's reply is kept once something depends on it."""

import asyncio
import itertools
import json
import uuid

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.tools import tool
from langgraph.types import RetryPolicy, interrupt

from holdover.ledger.execution import replies
from tests.support.project import call
from tests.support.teller import Planned
from tests.tasks.graphs.shapes import chain, output


@pytest.fixture
def writer():
    return GenericFakeChatModel(messages=(f"draft number {n}" for n in itertools.count(1)))


def approve(project):
    shown = project.question().message
    project.stop_host()
    project.answer(value="yes")
    return shown


async def astreamed(model):
    return "".join([chunk.text async for chunk in model.astream("Write")])


@pytest.mark.parametrize(
    "write",
    [
        lambda model: model.invoke("Write").text,
        lambda model: model.invoke(f"Write, at {uuid.uuid4()}").text,
        lambda model: "".join(chunk.text for chunk in model.stream("Write")),
        lambda model: asyncio.run(model.ainvoke("Write")).text,
        lambda model: asyncio.run(astreamed(model)),
        lambda _: FakeListLLM(responses=[str(uuid.uuid4())]).invoke("Write"),
        lambda _: "".join(FakeListLLM(responses=[str(uuid.uuid4())]).stream("Write")),
    ],
)
def test_the_draft_that_was_shown_is_the_one_that_is_used(project, deploy, start, writer, write):
    def node(state):
        interrupt(draft := write(writer))
        return {"log": [draft]}

    deploy(chain(node))
    start()
    shown = approve(project)
    assert output(project) == {"log": [shown]}


def test_a_loop_of_drafts_goes_on_with_a_new_one_each_time(project, deploy, start, writer):
    def node(state):
        while interrupt(draft := writer.invoke("Write").text) != "yes":
            pass
        return {"log": [draft]}

    deploy(chain(node))
    start()
    for _ in range(2):
        project.question()
        project.answer(value="no")
    assert approve(project) == "draft number 3"
    assert output(project) == {"log": ["draft number 3"]}
    assert project.run().usage.model_calls == 3


def test_replies_that_overlapped_are_found_by_their_prompts_alone(project, deploy, start):
    class Echo(GenericFakeChatModel):
        async def _agenerate(self, messages, *args, **options):
            await both.wait()
            self.messages = iter([f"{messages[0].text} {uuid.uuid4()}"])
            return self._generate(messages)

    both, prompts = asyncio.Barrier(2), [["a", "b"], ["b", "a"], ["c", "d"]]
    model, drafts = Echo(messages=iter([])), []

    async def node(state):
        written = await asyncio.gather(*map(model.ainvoke, prompts.pop(0)))
        drafts.append([each.text for each in written])
        interrupt("One?")
        interrupt("Two?")

    deploy(chain(node))
    start()
    for _ in range(2):
        project.question()
        project.answer(value="yes")
    project.run()
    assert drafts[1] == drafts[0][::-1]
    assert [draft[0] for draft in drafts[2]] == ["c", "d"]


def test_a_call_in_a_subgraph_keeps_the_reply_that_its_input_came_from(
    project, deploy, start, writer
):
    sent = []

    @tool
    def publish(text: str) -> str:
        """Publish."""
        sent.append(text)
        return text

    def inner(state):
        return {"log": [publish.invoke(state["log"][0])]}

    subgraph = chain(inner).compile()

    def node(state):
        return {"log": subgraph.invoke({"log": [writer.invoke("Write").text]})["log"][1:]}

    deploy(chain(node), local_tools={"publish": {"approval": True}})
    start()
    shown = project.question().arguments["text"]
    project.answer()
    assert (output(project)["log"], sent) == ([shown], [shown])


def test_a_reply_that_nothing_depends_on_is_asked_for_again(project, deploy, start, writer):
    def node(state):
        if (draft := writer.invoke("Write").text).endswith("1"):
            raise KeyError(draft)
        return {"log": [draft]}

    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=KeyError)
    deploy(chain(node, retry_policy=policy))
    start()
    assert output(project) == {"log": ["draft number 2"]}


def test_an_ordinary_agent_writes_no_reply(project, deploy):
    deploy(lambda tools: create_agent(Planned(), list(tools.values())))
    project.submit(call("pay", amount=5))
    project.text()
    assert project.client.backend.database.read(replies.of_operation, "job") == []


def test_a_scripted_model_deals_its_next_turn_after_a_kept_one(project, deploy, run_agent, writer):
    def node(state):
        interrupt(first := writer.invoke("Write").text)
        return {"log": [first, writer.invoke("More").text]}

    deploy(chain(node))
    project.config()
    answers = {"interrupt": ("accept", {"value": 1})}
    run = run_agent("teller", input={"log": []}, model=["a", "b"], answers=answers)
    assert run.operation.result.output == {"log": ["a", "b"]}


def test_a_fallbacks_reply_is_given_again_though_the_first_model_cannot_use_it(
    project, deploy, start, writer
):
    class Down(GenericFakeChatModel): ...

    first = Down(messages=iter([]))
    both = (first | (lambda reply: json.loads(reply.text))).with_fallbacks([writer])

    def node(state):
        interrupt(draft := both.invoke("Write").text)
        return {"log": [draft]}

    deploy(chain(node))
    start()
    shown = approve(project)
    assert output(project) == {"log": [shown]}


@pytest.mark.parametrize("tries", [1, 2])
def test_a_reply_that_made_a_read_fail_is_asked_for_anew_on_a_retry(
    project, deploy, start, writer, tries
):
    @tool
    def query(sql: str) -> str:
        """Query."""
        return {"draft number 2": "rows"}[sql]

    def node(state):
        return {"log": [query.invoke(writer.invoke("Write").text)]}

    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=KeyError, max_attempts=tries)
    deploy(chain(node, retry_policy=policy), local_tools={"query": {"read_only": True}})
    start()
    if tries == 1:
        project.error()
        project.client.retry("job")
    assert output(project) == {"log": ["rows"]}
