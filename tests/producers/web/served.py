"""One server for a whole test module, with the ledger driven in place of workers."""

import itertools
from types import SimpleNamespace

import pytest

from tests.ledger.driver import Driver, ask
from tests.support.project import Project
from tests.support.web import Web

_numbers = itertools.count()


class Served(Web):
    def start(self):
        super().start()
        self.ledger = Driver(self.project.client.backend.database.address, self.project.folder)
        return self

    def parked(self, *asks, id=None, user="ann"):
        """A new operation's ID, and its questions."""
        id = id or f"op-{next(_numbers)}"
        return id, self.ledger.park(self.ledger.start(id, user=user), *asks or [ask()])


def serving(folder, **settings):
    project = Project(folder, SimpleNamespace(url="http://127.0.0.1:9/mcp"))
    project.settings |= {
        "agents": {"clerk": project.agent | {"user_context": ["tone"]}},
        **settings,
    }
    try:
        served = Served(project).start()
        with served.ledger:
            yield served
    finally:
        project.close()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    yield from serving(tmp_path_factory.mktemp("served"))
