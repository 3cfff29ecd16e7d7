"""Each server here starts when a test first asks for it, and is shared by all later ones."""

import uuid

import pytest

from tests.agent_server.deployment import Deployment
from tests.agent_server.in_process import serve  # noqa: F401
from tests.support.http_stub import HttpStub


@pytest.fixture(scope="package")
def deploy(tmp_path_factory):
    """Starts another server, which lasts until these tests end or `close()` is called."""
    started = []

    def start(langgraph=None, worker=True, slots=16, **settings):
        started.append(Deployment(tmp_path_factory.mktemp("deployment"), langgraph, **settings))
        return started[-1].start(worker, slots)

    yield start
    for deployment in started:
        deployment.close()


@pytest.fixture(scope="package")
def server(deploy):
    """On SQLite and the embedded broker."""
    return deploy()


@pytest.fixture(scope="package")
def postgres_server(postgres, deploy):
    return deploy(database=postgres.new_database())


@pytest.fixture(params=["server", "postgres_server"])
def either_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="package")
def receiver():
    """What `auth_server` may call as a webhook, under /hooks."""
    stub = HttpStub(lambda request: (200, {}, {}))
    yield stub
    stub.stop()


@pytest.fixture(scope="package")
def auth_server(deploy, receiver):
    """With `sample/auth.py`. See `Deployment.signed_in`."""
    langgraph = {
        "auth": {"path": "./auth.py:auth"},
        "http": {"configurable_headers": {"includes": ["x-*"], "excludes": ["x-private"]}},
        "webhooks": {"headers": {"x-shop": "lamps"}},
    }
    return deploy(langgraph, run_webhooks=[f"{receiver.url}/hooks"])


@pytest.fixture(scope="package")
def sdk(server):
    """The operator's."""
    return server.sdk()


@pytest.fixture(scope="package")
def ann(server):
    return server.sdk("ann")


@pytest.fixture(scope="package")
def bob(server):
    return server.sdk("bob")


@pytest.fixture
def ref():
    """A word of this test's own."""
    return uuid.uuid4().hex[:10]
