import contextlib
import html
import re

import httpx2
import pytest
from starlette.testclient import TestClient

from holdover.ledger.auth import identities
from holdover.producers.web.app import create_app
from tests.credentials.authority import Authority, protected_app, serving
from tests.support.project import Project


@pytest.fixture(scope="package")
def servers():
    authority = Authority("")
    with (
        serving(lambda url: authority.app()) as authority.url,
        serving(lambda url: protected_app(authority, url)) as url,
    ):
        yield authority, f"{url}/mcp"


@pytest.fixture
def authority(servers):
    servers[0].reset()
    return servers[0]


@pytest.fixture
def project(tmp_path, servers, authority):
    made = Project(tmp_path, type("Bank", (), {"url": servers[1]}))
    yield made
    made.close()


class Person:
    def __init__(self, name, browser):
        self.name, self.browser = name, browser

    def begin(self, question):
        """The address at the authorization server that the page links to."""
        page = self.browser.get(f"/consent/{question.question_id}")
        assert page.status_code == 200, page.text
        return html.unescape(re.search(r'id="authorize"[^>]*href="([^"]+)"', page.text)[1])

    def decide(self, question, *, allows=True):
        """The callback's address."""
        url = self.begin(question) + (f"&as={self.name}" if allows else "")
        return httpx2.get(url, trust_env=False).headers["location"]

    def consent(self, question):
        page = self.browser.get(self.decide(question))
        assert "is connected" in page.text, page.text


@pytest.fixture
def person(project, web):
    """Logs someone in to a web server in this process."""
    project.server["oauth"] = {}
    with contextlib.ExitStack() as exits:

        def log_in(name, role="user"):
            principal = identities.Principal(role, name, name or "the operator")
            secret = project.client.backend.database.write(identities.create_link, principal)
            app, url = create_app(config := project.config()), config.public_url or web.url
            browser = exits.enter_context(TestClient(app, url, follow_redirects=False))
            assert browser.get(f"/login/link?token={secret}").status_code == 303
            return Person(name, browser)

        yield log_in
