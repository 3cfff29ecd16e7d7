"""What a provider would refuse in a conversation is mended on the way to it."""

import base64
import copy
import io
import json
import random
from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from PIL import Image

from holdover.tasks.models.conversations import repaired
from holdover.tasks.models.providers import Limits
from tests.support.project import call
from tests.tasks.models.conftest import own_model
from tests.tasks.models.endpoints import Anthropic, Bedrock, Gemini, Ollama, OpenAI


def encoded(image, kind="PNG"):
    image.save(buffer := io.BytesIO(), kind)
    return base64.b64encode(buffer.getvalue()).decode()


def picture(kind="PNG", size=(4, 4)):
    return encoded(Image.new("RGB", size, "red"), kind)


def block(data, stated="image/png"):
    return {"type": "image", "base64": data, "mime_type": stated}


def sent(content, limits=None, **fields):
    message = ToolMessage(content, tool_call_id="1", **fields)
    stored = copy.deepcopy(message)
    (result,) = repaired([message], limits or Limits())
    assert message == stored
    return result.content


def opened(block):
    image = Image.open(io.BytesIO(base64.b64decode(block["base64"], validate=True)))
    assert image.get_format_mimetype() == block["mime_type"]
    return image


def test_a_sound_conversation_is_not_copied():
    messages = [
        HumanMessage("a"),
        AIMessage("b"),
        ToolMessage([block(picture())], tool_call_id="1"),
    ]
    assert list(map(id, repaired(messages, Limits()))) == list(map(id, messages))


@pytest.mark.parametrize("content", ["", " \n", [], [{"type": "text", "text": ""}]])
def test_an_empty_error_gets_words(content):
    assert "failed" in sent(content, status="error")


def test_an_empty_reply_in_the_past_gets_words():
    assert repaired([AIMessage([]), HumanMessage("And?")], Limits())[0].text


@pytest.mark.parametrize(
    "data",
    [
        picture("JPEG"),
        picture("BMP"),
        picture().rstrip("=") + "\n",
        f"data:image/png;base64,{picture()}",
    ],
    ids=["jpeg", "bmp", "unpadded", "address"],
)
def test_an_image_arrives_as_what_it_is(data):
    assert opened(sent([block(data)])[0]).size == (4, 4)


def test_an_image_keeps_its_blocks_shape():
    def shapes(stated, data=picture("JPEG")):  # noqa: B008
        return [
            {"type": "image_url", "image_url": {"url": f"data:{stated};base64,{data}"}},
            {"type": "image", "source": {"type": "base64", "media_type": stated, "data": data}},
            {"type": "image", "source_type": "base64", "mime_type": stated, "data": data},
            {"type": "image", "url": "https://example.invalid/a.png"},
        ]

    assert sent(shapes("image/png")) == shapes("image/jpeg")


@pytest.mark.parametrize("data", ["", "%%%", "abcde", "é", picture(size=(99, 99))[:100]], ids=len)
def test_what_is_no_image_becomes_a_note(data):
    assert "could not be read" in sent([block(data)])[0]["text"]


@pytest.mark.parametrize(("count", "side"), [(1, 8000), (20, 8000), (21, 2000)])
def test_a_long_screenshot_is_scaled_down(count, side):
    content = sent([block(picture(size=(18, 9000)))] * count)
    assert [opened(each).height for each in content] == [side] * count


def test_a_heavy_image_is_made_lighter():
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(0).randbytes(3 * 1200**2))
    (lighter,) = sent([block(encoded(noise))])
    assert len(lighter["base64"]) < 5_000_000
    assert opened(lighter).size == noise.size


@pytest.mark.parametrize("limit", [{"most_images": 2}, {"all_images_base64": 2 * len(picture())}])
def test_the_oldest_of_too_many_images_give_way(limit):
    content = sent([block(picture())] * 4, replace(Limits(), **limit))
    assert [each["type"] for each in content] == ["text", "text", "image", "image"]


def test_an_image_is_decoded_once(monkeypatch):
    content = [block(picture(size=(3, 8001)))]
    first = sent(content)
    monkeypatch.delattr(Image, "open")
    assert sent(json.loads(json.dumps(content))) == first


@pytest.mark.parametrize("provider", [OpenAI, Anthropic, Bedrock, Gemini, Ollama])
def test_a_factorys_own_model_gets_an_image_that_it_takes(project, api, deploy, provider):
    model = own_model(project)
    deploy(lambda tools: create_agent(model, [tools["show"]]))
    api.calls = [
        call("show", content=[{"type": "image", "data": picture("GIF"), "mimeType": "image/jpeg"}])
    ]
    project.submit()
    assert project.text() == "done"
    result = json.dumps(api.requests[-1][provider.conversation][2:])
    assert ("iVBORw0KGg" if provider in (Gemini, Ollama) else "R0lGOD") in result
    assert "jpeg" not in result
