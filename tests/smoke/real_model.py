"""A real model calls an MCP tool: pytest -s tests/smoke/real_model.py

The file's name keeps it out of the default run. Its first run downloads some hundreds of MB.
"""

import json
from pathlib import Path

import httpx2
import pytest

from tests.smoke.llama import model_file, server_program
from tests.support.processes import Process, free_port, until
from tests.support.project import asked, completed


def worked_example(to):
    """A model this small calls a tool only after it has seen that done."""
    call = {"name": "bank__transfer", "args": {"to": to}, "id": f"example-{to}"}
    return [
        {"role": "user", "content": f"Send money to {to}."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": f"sent 10 to {to}", "tool_call_id": call["id"]},
        {"role": "assistant", "content": f"I sent 10 to {to}."},
    ]


@pytest.fixture
def llama(tmp_path):
    port = free_port()
    template = Path(__file__).with_name("chat_template.jinja")
    command = [server_program(), "--model", model_file(), "--host", "127.0.0.1", "--port", port]
    options = ["--jinja", "--chat-template-file", template, "--ctx-size", 2048, "--threads", 1]
    server = Process([*command, *options], tmp_path / "llama.log")
    try:
        server.wait_for_port(port)
        until(lambda: httpx2.get(f"http://127.0.0.1:{port}/health").is_success, "the model")
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()


@pytest.mark.timeout(1200)
def test_a_real_model_calls_a_tool_that_waits_for_approval(project, llama):
    options = {"base_url": llama, "api_key": "none", "temperature": 0, "max_tokens": 60}
    del project.agent["factory"]
    project.agent.update(model="openai:smollm2", model_options=options, max_model_calls=3)
    project.server["approval"] = True
    project.worker("smoke")
    history = [*worked_example("bob"), *worked_example("carol")]
    messages = [*history, {"role": "user", "content": "Send money to dave."}]
    project.client.submit("teller", input={"messages": messages}, operation_id="job")
    question = asked(project.wait())
    print(f"The model wants: {question.message} {json.dumps(question.arguments)}")
    project.answer()
    print(f"The model says: {completed(project.wait())}")
    assert project.effects("to") == [("dave",)]
