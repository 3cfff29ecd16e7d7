"""A tool's image, through the providers' real clients."""

import inspect

import pytest
from langchain_openai.chat_models.base import BaseChatOpenAI

from tests.support.project import call
from tests.tasks.mcp.gallery import PIXEL
from tests.tasks.models.endpoints import Anthropic, OpenAI

IMAGE = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
SHOW = call("show", content=[{"type": "text", "text": ""}, IMAGE])
AS_URL = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}


@pytest.mark.parametrize("provider", [OpenAI])
def test_openai_gets_it_after_the_results_of_all_parallel_calls(project, api):
    api.calls = [SHOW, call("era")]
    project.submit()
    assert project.text() == "done"
    messages = api.requests[-1]["messages"]
    assert [each["role"] for each in messages] == ["user", "assistant", "tool", "tool", "user"]
    assert messages[-1]["content"][-1] == AS_URL


@pytest.mark.parametrize("provider", [OpenAI])
def test_so_does_a_new_worker_that_finds_the_image_in_a_checkpoint(project, api, monkeypatch):
    api.calls, api.troubles = [SHOW], [lambda endpoint: endpoint.refuse(401, "invalid_api_key")]
    project.submit()
    project.error()
    project.stop_host()
    stock = inspect.unwrap(BaseChatOpenAI._get_request_payload)
    monkeypatch.setattr(BaseChatOpenAI, "_get_request_payload", stock)
    project.client.retry("job")
    assert project.text() == "done"
    assert AS_URL in api.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("provider", [Anthropic])
def test_anthropic_gets_it_in_the_tools_result(project, api):
    api.calls = [SHOW]
    project.submit()
    assert project.text() == "done"
    (result,) = api.requests[-1]["messages"][-1]["content"]
    source = {"type": "base64", "media_type": "image/png", "data": PIXEL}
    assert result["content"] == [{"type": "image", "source": source}]
