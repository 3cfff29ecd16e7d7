"""Each server here starts when a test first asks for it, and is shared by all later ones."""

import uuid

import pytest

from tests.agent_server.deployment import Deployment


@pytest.fixture(scope="session")
def deploy(tmp_path_factory):
    """Starts another server, which lasts until the session ends or `close()` is called."""
    started = []

    def start(langgraph=None, worker=True, **settings):
        started.append(Deployment(tmp_path_factory.mktemp("deployment"), langgraph, **settings))
        return started[-1].start(worker)

    yield start
    for deployment in started:
        deployment.close()


@pytest.fixture(scope="session")
def server(deploy):
    """On SQLite and the embedded broker."""
    return deploy()


@pytest.fixture(scope="session")
def postgres_server(postgres, deploy):
    return deploy(database=postgres.new_database())


@pytest.fixture(params=["server", "postgres_server"])
def either_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def auth_server(deploy):
    """With `sample/auth.py`. See `Deployment.signed_in`."""
    return deploy({"auth": {"path": "./auth.py:auth"}})


@pytest.fixture(scope="session")
def sdk(server):
    """The operator's."""
    return server.sdk()


@pytest.fixture(scope="session")
def ann(server):
    return server.sdk("ann")


@pytest.fixture(scope="session")
def bob(server):
    return server.sdk("bob")


@pytest.fixture
def ref():
    """A word of this test's own."""
    return uuid.uuid4().hex[:10]
