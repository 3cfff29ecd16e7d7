"""The JavaScript SDK in Node, and its two React hooks in Chromium."""

import functools
import http.server
import os
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.agent_server.deployment import echo
from tests.producers.web.inbox import chromium
from tests.tasks.mcp.installs import from_npm

pytestmark = pytest.mark.skipif(not chromium.executable(), reason=chromium.MISSING)
expect.set_options(timeout=30_000)

SOURCES = Path(__file__).parent / "javascript"
PACKAGES = [
    "@langchain/core@1.5.1",
    "@langchain/langgraph-sdk@1.17.0",
    "@langchain/react@1.1.0",
    "esbuild@0.28.2",
    "react@19.3.1",
    "react-dom@19.3.1",
]
PAGE = '<!doctype html><main></main><script type="module" src="page.js"></script>'


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    modules, folder = (
        from_npm("langgraph-js", *PACKAGES) / "node_modules",
        tmp_path_factory.mktemp("js"),
    )
    options = ["--bundle", "--format=esm", "--jsx=automatic", "--external:node:*"]
    command = [modules / ".bin/esbuild", *SOURCES.iterdir(), *options, f"--outdir={folder}"]
    subprocess.run(command, check=True, env=os.environ | {"NODE_PATH": str(modules)})
    (folder / "index.html").write_text(PAGE)
    (folder / "package.json").write_text('{"type": "module"}')
    return folder


@pytest.fixture(scope="module")
def site(bundles):
    """Another origin than the API's, as a front end has."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=bundles)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as files:
        threading.Thread(target=files.serve_forever).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium.launched() as browser:
        yield browser


class Chat:
    def __init__(self, page, address):
        self.page, self._address = page, address
        self.messages, self.status = page.get_by_role("listitem"), page.get_by_role("status")

    def open(self, graph):
        self.page.goto(f"{self._address}&graph={graph}")

    def say(self, text):
        self.page.get_by_role("textbox").fill(text)
        self.page.keyboard.press("Enter")

    def shows(self, status, *texts):
        expect(self.messages).to_have_text(list(texts))
        expect(self.status).to_contain_text(status)


@pytest.fixture(params=["classic", "new"])
def chat(request, server, site, browser):
    query = urlencode({"hook": request.param, "api": server.url, "key": server.key_of("ann")})
    with browser.new_page() as page:
        yield Chat(page, f"{site}/?{query}")


def test_every_method_of_the_sdk_works(server, bundles):
    command = ["node", bundles / "every_method.js", server.url, server.key_of()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr[-3000:]


def test_a_page_streams_through_a_reload_and_then_approves_a_call(server, chat, ref):
    server.journal.close(f"model-{ref}")
    chat.open("reviewed")
    chat.say(ref)
    chat.shows("busy", ref, f"You said: {ref}.")
    chat.page.reload()
    chat.shows("busy", ref, f"You said: {ref}.")
    server.journal.open(f"model-{ref}")
    chat.shows("idle", ref, echo(ref))

    chat.say(f"refund {ref}")
    chat.page.get_by_role("button", name="Approve refund").click()
    paid = f"refund {ref}", "refund", f"refunded {ref}", echo(f"refunded {ref}")
    chat.shows("idle", ref, echo(ref), *paid)
    expect(chat.page.get_by_role("button")).to_have_count(0)
    assert server.effects(ref) == 1


@pytest.mark.parametrize("chat", ["new"], indirect=True)  # The other follows only its own runs.
def test_a_page_goes_on_after_an_answer_in_the_inbox(server, chat, ref):
    chat.open("reviewed")
    chat.say(f"refund {ref}")
    expect(chat.page.get_by_role("button")).to_be_visible()
    (run,) = server.sdk().runs.list(chat.page.url.partition("#")[2])
    (question,) = server.project.client.status(run["run_id"]).questions
    server.project.client.answer(question.question_id, "accept")
    chat.shows("idle", f"refund {ref}", "refund", f"refunded {ref}", echo(f"refunded {ref}"))


def test_a_page_drops_a_reply_that_is_taken_back_and_shows_an_error(server, chat, ref):
    chat.open("retrying")
    chat.say(ref)
    chat.shows("idle", ref, echo(ref))
    server.journal.choose(f"broken-{ref}", True)
    chat.say(ref)
    expect(chat.status).to_contain_text(f"{ref} is broken")


def test_a_page_regenerates_a_reply_and_goes_on_after_a_reload(server, chat, ref):
    chat.open("chat")
    chat.say(ref)
    chat.shows("idle", ref, echo(ref))
    server.journal.close(f"model-{ref}")
    chat.messages.last.dblclick()
    chat.shows("busy", ref, f"You said: {ref}.")
    server.journal.open(f"model-{ref}")
    chat.shows("idle", ref, echo(ref))
    chat.page.reload()
    chat.shows("idle", ref, echo(ref))
    chat.say("more")
    chat.shows("idle", ref, echo(ref), "more", echo("more"))
