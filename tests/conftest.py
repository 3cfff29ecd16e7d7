import os
import signal

import pytest

from tests.support.exploring import pytest_configure, pytest_terminal_summary  # noqa: F401
from tests.support.project import Bank, Project
from tests.support.services import Postgres, Redis
from tests.support.web import Web

# A developer's own settings must not reach the tests.
OWN = ("HOLDOVER_", "CELERY_", "FLOWER_", "OTEL_")
for name in [name for name in os.environ if name.startswith(OWN)]:
    del os.environ[name]
# A shell's background job ignores Ctrl-C, and so would the commands that the tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def postgres():
    server = Postgres("autovacuum=off")  # Or query plans would depend on when it last came by.
    yield server
    server.remove()


@pytest.fixture
def redis(tmp_path):
    server = Redis(tmp_path)
    yield server
    server.kill()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'ledger.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def shared_bank(tmp_path_factory):
    server = Bank(tmp_path_factory.mktemp("bank"))
    yield server
    server.kill()


@pytest.fixture
def project(tmp_path, shared_bank):
    """On the embedded stack, unless the test also asks for `either_stack` or `on_servers`."""
    made = Project(tmp_path, shared_bank)
    yield made
    made.close()


@pytest.fixture
def own_bank(tmp_path, project):
    """A server that the test may kill."""
    server = Bank(tmp_path)
    project.server["url"] = server.url
    yield server
    server.kill()


@pytest.fixture
def web(project):
    """Call `start()` once the project's settings are as the test wants them."""
    return Web(project)


@pytest.fixture
def on_servers(project, postgres, redis):
    project.settings.update(database=postgres.new_database(), broker=redis.url)


@pytest.fixture(params=["embedded", "servers"])
def either_stack(request):
    if request.param == "servers":
        request.getfixturevalue("on_servers")
