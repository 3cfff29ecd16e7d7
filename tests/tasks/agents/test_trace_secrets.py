from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain.tools import ToolRuntime, tool
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langgraph.graph import MessagesState

from tests.support.http_stub import HttpStub
from tests.support.processes import until
from tests.support.project import completed
from tests.support.teller import Planned
from tests.tasks.graphs.shapes import chain, use

SECRETS = {"BANK": "first-hidden-value", "PIN": "x7q!z", "INNER": "third-hidden-value"}
CONTEXT = {
    "bank": "Bearer ${BANK}",
    "model": "${PIN}",
    "nested": {"list": [{"inner": "${INNER}"}]},
    "region": "plain-to-see",
}


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_chain_start(self, *_, metadata, **__):
        self.heard.append(metadata)


@tool
def measure(runtime: ToolRuntime) -> str:
    """Reads the secrets, and hands one on."""
    given, listener = runtime.config["configurable"], Listener()
    inner = given["nested"]["list"][0]["inner"]
    assert (given["bank"], given["model"], inner) == (
        f"Bearer {SECRETS['BANK']}",
        SECRETS["PIN"],
        SECRETS["INNER"],
    )
    assert runtime.context["bank"] == given["bank"]
    config = {"configurable": given | {"renamed": inner}, "metadata": {"all": given["nested"]}}
    RunnableLambda(str).invoke("traced", config)
    RunnableLambda(str).invoke("heard", config | {"callbacks": [listener]})
    return f"heard {listener.heard}"


@wrap_model_call
async def around_the_model(request, handler):
    return await handler(request)


@wrap_tool_call
async def around_the_tool(request, handler):
    return await handler(request)


def build():
    agent = create_agent(Planned(), [measure], middleware=[around_the_model, around_the_tool])

    async def delegate(state):
        return await agent.ainvoke(state)

    def finish(state):
        return {"messages": [("ai", state["messages"][-2].text + " THE END")]}

    return chain(delegate, finish, state=MessagesState)


def test_no_secret_reaches_langsmith_or_a_callback(project, monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    langsmith = HttpStub(lambda request: (200, {}, {}))
    project.agent.update(factory=f"{__name__}:build", context=CONTEXT)
    tracing = {"TRACING": "true", "API_KEY": "unused", "ENDPOINT": langsmith.url}
    tracing["DISABLE_RUN_COMPRESSION"] = "true"
    project.spawn("w", "holdover", "worker", **{f"LANGSMITH_{k}": v for k, v in tracing.items()})
    project.submit(use("measure"))
    assert "'model': '[secret]'" in completed(project.wait())

    def posted():
        return b"".join(request.body for request in langsmith.requests).decode()

    until(lambda: "THE END" in posted(), "the trace")
    langsmith.stop()
    assert "plain-to-see" in posted()
    assert [value for value in SECRETS.values() if value in posted()] == []
