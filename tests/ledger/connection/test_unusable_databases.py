import contextlib
import socket
import sqlite3

import pytest

from holdover.errors import ConfigError, Unavailable
from holdover.ledger import views
from holdover.ledger.connection import schema
from tests.ledger.driver import Driver, database_at


def refusal(url, folder, kind=Unavailable):
    with pytest.raises(kind) as raised, contextlib.closing(database_at(url, folder)) as database:
        schema.require_current(database)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_an_old_sqlite_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    message = refusal(f"sqlite:///{tmp_path}/ledger.db", tmp_path, ConfigError)
    assert "SQLite 3.34.1, and the ledger needs 3.35" in message


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize("rest", ["ann:hunter2@{at}/db", "ann@{at}/db?password=hunter2"])
def test_an_unreachable_database_is_named_without_its_password(tmp_path, closed_port, rest):
    at = f"127.0.0.1:{closed_port}"
    message = refusal(f"postgresql://{rest.format(at=at)}", tmp_path)
    assert at in message
    assert "hunter2" not in message


def test_a_password_with_a_bare_at_sign_is_not_shown_as_part_of_the_host(tmp_path, closed_port):
    with pytest.raises(ConfigError, match="%40") as raised:
        database_at(f"postgresql://ann:x@hunter2@127.0.0.1:{closed_port}/db", tmp_path)
    assert "hunter2" not in str(raised.value)


def test_a_missing_postgresql_database_is_named(postgres, tmp_path):
    assert '"nowhere" does not exist' in refusal(postgres.url("nowhere"), tmp_path)


@pytest.mark.parametrize("url", ["mysql://ann:hunter2@/x", "ledger.db", "", "sqlite:///:memory:"])
def test_an_address_of_another_kind_says_what_to_write(tmp_path, url):
    message = refusal(url, tmp_path, ConfigError)
    assert "postgresql://" in message
    assert "hunter2" not in message


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "ledger.db").write_text("Not a database. " * 100)
    assert "ledger.db" in refusal("sqlite:///ledger.db", tmp_path)


def test_a_file_in_a_missing_folder_is_named(tmp_path):
    assert "gone/ledger.db" in refusal("sqlite:///gone/ledger.db", tmp_path)


def test_damage_that_shows_only_in_use_gives_one_message_too(migrated_databases, tmp_path):
    url, file = migrated_databases.empty("sqlite", tmp_path), tmp_path / "ledger.db"
    with Driver(url, tmp_path) as ledger:
        ledger.submit("marker")
    content = file.read_bytes()
    pages = [content[start : start + 4096] for start in range(0, len(content), 4096)]
    file.write_bytes(b"".join(b"\xff" * 4096 if b"marker" in page else page for page in pages))
    with Driver(url, tmp_path) as ledger, pytest.raises(Unavailable, match="damaged"):
        ledger.read(views.operation, "marker")
