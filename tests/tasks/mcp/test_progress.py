"""Progress notifications, as events."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdover.ledger.execution import calls
from holdover.ledger.sql.transaction import LeaseLost
from holdover.producers.terminal.timeline import describe
from holdover.tasks.tools import progress
from tests.support.processes import until
from tests.support.project import call
from tests.tasks.mcp.gallery import gallery


def count(project, to):
    project.submit(call("count", to=to, journal=str(project.folder)))


def test_progress_shows_in_the_history_while_the_call_runs(project, use, door):
    use(url=door.url)
    project.journal.close("counted")
    count(project, 3)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(project.text)
        try:
            until(lambda: project.events("call_progress"), "progress")
        finally:
            project.journal.open("counted")
        assert running.result() == "counted"
    shown = [describe(each) for each in project.client.history("job")]
    assert "bank__count: 1 of 3: row 1" in shown


def test_a_flood_of_progress_is_thinned(project, use):
    use(gallery)
    count(project, 300)
    began = time.monotonic()
    project.text()
    assert 1 <= len(project.events("call_progress")) <= 1 + time.monotonic() - began


def test_a_call_makes_only_so_many_events(project, use, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_PAUSE_SECONDS", 0)
    use(gallery)
    count(project, 300)
    project.text()
    assert len(project.events("call_progress")) == 100


def test_an_attempt_that_has_lost_its_lease_records_no_progress(project, use, monkeypatch):
    written, record = [], calls.record_progress
    monkeypatch.setattr(calls, "record_progress", lambda _, *rest: written.append(rest))
    use(gallery)
    count(project, 1)
    project.text()
    with pytest.raises(LeaseLost):
        project.host._services.writer.submit(record, *written[0]).result()
    assert project.events("call_progress") == []
