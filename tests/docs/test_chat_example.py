import shutil
import tomllib

import pytest
from playwright.sync_api import expect

from tests.producers.web.inbox import chromium
from tests.support.processes import PATIENCE_SECONDS, free_port
from tests.support.project import ROOT


def test_the_chat_streams_its_replies_and_refunds_once_approved(project):
    if not chromium.executable():
        pytest.skip(chromium.MISSING)
    shutil.copytree(ROOT / "examples/chat", project.folder, dirs_exist_ok=True)
    project.settings = tomllib.loads((project.folder / "holdover.toml").read_text())
    project.worker("w1")
    project.spawn("app", "app", port := free_port()).wait_for_port(port)
    with chromium.launched() as browser:
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}")

        def say(text):
            page.get_by_label("Message").fill(text)
            page.keyboard.press("Enter")

        def see(*replies):
            expect(page.locator(".reply")).to_have_text(replies, timeout=PATIENCE_SECONDS * 1000)

        say("<b>Hi</b>")
        see(first := 'You wrote "<b>Hi</b>". I know only requests like "Refund 40 EUR to Ada".')
        say("Refund 40 EUR to Ada")
        see(first, second := "I can do that, as soon as you approve it.")
        approve = page.get_by_role("button", name="Approve")
        approve.wait_for()
        assert not (project.folder / "refunds.txt").exists()
        approve.click()
        see(first, second, "Here is how it went: 40 EUR are on their way to Ada.")
        expect(page.locator(".question")).to_contain_text("Approved.")
        # Each piece that arrived is a text node of its own.
        assert page.locator(".reply").last.evaluate("reply => reply.childNodes.length") == 13
    assert (project.folder / "refunds.txt").read_text() == "Ada 40\n"
