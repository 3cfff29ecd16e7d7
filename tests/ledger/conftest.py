import pytest

from holdover import Client
from holdover.config import parse_config
from tests.ledger.driver import Driver, MigratedDatabases


@pytest.fixture(scope="session")
def migrated_databases(request, tmp_path_factory):
    return MigratedDatabases(request, tmp_path_factory)


@pytest.fixture(params=["sqlite", "postgresql"])
def migrated_url(request, migrated_databases, tmp_path):
    """A database of each kind that holds an empty ledger."""
    return migrated_databases.empty(request.param, tmp_path)


@pytest.fixture
def ledger(migrated_url, tmp_path):
    with Driver(migrated_url, tmp_path) as driver:
        yield driver


@pytest.fixture
def postgres_ledger(migrated_databases, tmp_path):
    """For row locks, which SQLite does not have."""
    with Driver(migrated_databases.empty("postgresql", tmp_path), tmp_path) as driver:
        yield driver


@pytest.fixture
def client(ledger, tmp_path):
    """A producer on the same ledger."""
    settings = {"database": ledger.url, "agents": {"clerk": {"model": "openai:unused"}}}
    with Client(parse_config(settings, tmp_path / "holdover.toml")) as client:
        yield client
