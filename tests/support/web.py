"""A real `holdover serve` for a test's project, and callers for it."""

import httpx2

from holdover.ledger.auth import identities
from tests.support.processes import free_port


class Web:
    def __init__(self, project):
        """Set the project's settings first: the server reads them when it starts."""
        self.project, self.port = project, free_port()
        self.url = project.settings["public_url"] = f"http://127.0.0.1:{self.port}"

    def start(self):
        self.process = self.project.spawn("serve", "holdover", "serve", "--port", self.port)
        self.process.wait_for_port(self.port)
        return self

    def key(self, user=None, role="user"):
        return self.project.client.backend.database.write(identities.create_key, role, user, None)[
            1
        ]

    def link(self, user=None, role="user"):
        principal = identities.Principal(role, user, user or "the operator")
        secret = self.project.client.backend.database.write(identities.create_link, principal)
        return f"{self.url}/login/link?token={secret}"

    def api(self, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return httpx2.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)

    def browser(self, user=None, role="user"):
        """An HTTP client with a session's cookie."""
        client = self.api()
        assert client.get(self.link(user, role)).status_code == 303
        return client
