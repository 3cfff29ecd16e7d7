"""The questions that the first release stored, in today's pages."""

import contextlib
import re
from pathlib import Path

from fastapi.testclient import TestClient

from holdover.config import load_config
from holdover.ledger.auth import identities
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.producers.web.app import create_app
from tests.stored import dumps

STORED = Path(dumps.__file__).with_name("0001")


def test_each_is_shown_with_its_conversation_and_can_be_answered(tmp_path, monkeypatch):
    monkeypatch.setenv("STORED_DATABASE", url := f"sqlite:///{tmp_path}/ledger.db")
    dumps.load(STORED, url)
    dumps.copy_project(STORED, tmp_path)
    config = load_config(tmp_path / "holdover.toml")
    with contextlib.closing(Database(config)) as database:
        schema.migrate(database)
        operator = identities.Principal("operator", None, "the operator")
        token = database.write(identities.create_link, operator)
    with TestClient(create_app(config)) as browser:
        inbox = browser.get("/login/link", params={"token": token}).text
        paths = re.findall(r'class="opener" href="([^"]*)"', inbox)
        assert len(paths) == 5
        for path in paths:
            page = browser.get(path).text
            assert "The conversation that led here" in page
            answer = {
                "csrf": re.search(r'name="csrf" value="(\w+)"', page)[1],
                "action": re.search(r'name="action" value="(\w+)"', page)[1],
                "accept-0": "2",
            }
            assert "Your answer was recorded" in browser.post(path, data=answer).text
        assert "<article" not in browser.get("/").text
