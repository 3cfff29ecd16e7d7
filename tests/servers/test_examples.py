import re
import shutil
import tomllib

import pytest

from tests.servers.replicas import rows, send, text
from tests.support.project import ROOT, asked, completed


def submit(project, example, agent, prompt):
    for file in (ROOT / "examples" / example).glob("*.py"):
        shutil.copy(file, project.folder)
    project.settings = tomllib.loads((ROOT / "examples" / example / "holdover.toml").read_text())
    # A real worker, as both examples name their module `agent`.
    project.worker("w1")
    project.client.submit(agent, prompt, operation_id="job")


def test_the_booking_asks_for_a_date_and_books_it(project):
    submit(project, "booking", "host", "Book a table for 4 for Ada")
    assert asked(project.wait()).message == "On which date would Ada like a table for 4?"
    project.answer(date="2027-03-14")
    assert completed(project.wait()) == "Booking 1: a table for 4 on 2027-03-14, for Ada."
    database = f"sqlite:///{project.folder / 'restaurant.db'}"
    assert rows(database, "SELECT name, date FROM bookings") == [("Ada", "2027-03-14")]


def test_the_payment_commits_the_intent_that_it_drafted(project):
    submit(project, "payment", "cashier", "Pay 40 EUR to Ada")
    database = f"sqlite:///{project.folder / 'bank.db'}"
    assert asked(project.wait()).message == "Pay 40 EUR to Ada (payment 1)?"
    assert rows(database, "SELECT status FROM payment_intents") == [("draft",)]
    project.answer()
    assert completed(project.wait()) == "Payment 1 of 40 EUR to Ada is paid."
    assert rows(database, "SELECT status FROM payment_intents") == [("paid",)]


@pytest.mark.anyio
async def test_the_code_in_the_docs_pays_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, *quoted = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/how-to/writing-a-server.md").read_text(), re.S
    )
    names = {}
    exec(code, names)
    for _ in range(2):
        assert text(await send(names["server"], "pay", "id", to="Ada", euros=4)) == "Paid Ada."
    assert rows("sqlite:///bank.db", "SELECT * FROM payments") == [("Ada", 4)]
    for lines in quoted:
        assert lines in (ROOT / "examples/payment/server.py").read_text()
