import pytest

from tests.servers.replicas import Shop


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def shop(request, tmp_path_factory):
    """Two replicas that started at once. Tests share them, each with items of its own."""
    folder = tmp_path_factory.mktemp("shop")
    if request.param == "sqlite":
        made = Shop(f"sqlite:///{folder / 'shop.db'}", folder)
    else:
        made = Shop(request.getfixturevalue("postgres").new_database(), folder)
    try:
        made.start(2)
        yield made
    finally:
        made.close()


@pytest.fixture
def one(shop):
    return shop.replicas[0]


@pytest.fixture
def other(shop):
    return shop.replicas[1]
