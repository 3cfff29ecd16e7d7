"""Two users at once on the public Playwright server, whose session is a browser."""

import os

import pytest

from tests.producers.web.inbox import chromium
from tests.support.project import call
from tests.tasks.mcp.installs import from_npm
from tests.tasks.mcp.loopback import Handler, serving

PLAYWRIGHT = "@playwright/mcp@0.0.88"


class Account(Handler):
    def do_GET(self):
        user = self.path.strip("/")
        page = f"<h1>Savings of {user}</h1><p>{self.headers.get('cookie', '')}</p>"
        cookie = {} if "." in user else {"set-cookie": f"seen-{user}=1"}
        self.reply(200, page.encode(), "text/html", cookie)


@pytest.mark.skipif(not chromium.executable(), reason=chromium.MISSING)
def test_neither_user_sees_the_others_page_or_cookies(project, use):
    server = from_npm("playwright-server", PLAYWRIGHT) / "node_modules/.bin/playwright-mcp"
    flags = ["--headless", "--isolated", "--no-sandbox", "--executable-path", chromium.executable()]
    use(command=os.fspath(server), args=flags)
    project.journal.close("turn-1")
    with serving(Account) as site:
        for user in ("ann", "bob"):
            visit = call("browser_navigate", url=f"{site.url}/{user}")
            look = call("browser_evaluate", function="() => document.cookie")
            project.submit(visit, [call("browser_snapshot"), look], id=user, user=user)
        attempts = [project.host.begin(user, user) for user in ("ann", "bob")]
        try:
            project.journal.wait_for("turn-1", times=2)  # Both pages are open before either looks.
        finally:
            project.journal.open("turn-1")
        for attempt in attempts:
            attempt.result()
    for user, other in (("ann", "bob"), ("bob", "ann")):
        text = project.text(user)
        assert f"Savings of {user}" in text
        assert f"seen-{user}" in text
        assert f"Savings of {other}" not in text
        assert f"seen-{other}" not in text
