from datetime import UTC, datetime, timedelta
from itertools import islice

from holdover.ledger.agent_server import assistants, crons, threads
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql import tables
from holdover.ledger.sql.agent_server_tables import crons as cron_rows
from holdover.timetable import Timetable
from holdover.workers.maintenance.cron_ticker import CronTicker
from tests.ledger.agent_server.conftest import request
from tests.ledger.driver import at_once, database_at


def overdue(api, name, run=None, **fields):
    """A cron that has missed the ticks of some years."""
    run = run or request()
    given = {"thread_id": None, "end_time": None, "enabled": True, "on_run_completed": "keep"}
    api.write(
        crons.create,
        Scope(),
        **given | fields,
        cron_id=name,
        assistant_id=run.assistant_id,
        user="ann",
        schedule="@yearly",
        timezone=None,
        metadata={},
        payload={},
        request=crons.stored_request(run, None),
        is_confidential=False,
    )
    long_ago = datetime(2020, 1, 1, tzinfo=UTC)
    api.write(lambda tx: tx.update(cron_rows, cron_id=name, next_run_date=long_ago))


def test_many_workers_and_many_missed_ticks_make_one_run(api):
    overdue(api, "a")
    tickers = [CronTicker(api.database, f"w{n}") for n in range(4)]
    assert sum(at_once(*(each.one_pass for each in tickers))) + tickers[0].one_pass() == 1
    assert [row.user for row in api.rows(tables.operations)] == ["ann"]
    assert api.read(crons.get, "a", Scope()).next_run_date > datetime.now(UTC)


def test_a_tick_takes_the_assistants_current_version(api):
    settings = {"graph_id": "clerk", "name": "A", "description": None, "config": {}, "metadata": {}}
    made = api.write(assistants.create, "mine", "ann", settings | {"context": {"tone": "old"}})
    overdue(api, "a", request(assistant_id="mine"))
    api.write(assistants.update, made, {"context": {"tone": "new"}})
    CronTicker(api.database, "w").one_pass()
    assert [row.context for row in api.rows(tables.inputs)] == [{"tone": "new", "cron_id": "a"}]


def test_a_refused_tick_is_spent_and_stops_no_other(api):
    api.write(threads.create, "empty", "ann", {})
    overdue(api, "no input", request("empty", input=None, makes_thread=False), thread_id="empty")
    overdue(api, "ended", end_time=datetime.now(UTC) - timedelta(hours=1))
    overdue(api, "disabled", enabled=False)
    overdue(api, "sound")
    assert CronTicker(api.database, "w").one_pass() == 1
    assert [row.context for row in api.rows(tables.inputs)] == [{"cron_id": "sound"}]
    assert api.read(crons.due) == []


def test_a_worker_without_the_graph_leaves_the_tick_to_another(api):
    overdue(api, "a")
    other = database_at(api.url, api.folder)
    assert CronTicker(other, "other").one_pass() == 0
    other.close()
    assert CronTicker(api.database, "w").one_pass() == 1


def test_a_tick_with_seconds_comes_once_when_the_clocks_go_back():
    ticks = Timetable.of_api("30 2 * * ? 10,40", "Europe/Oslo").ticks(
        datetime(2026, 10, 25, 0, 30, 10, tzinfo=UTC)
    )
    assert [f"{each:%d %X}" for each in islice(ticks, 2)] == ["25 00:30:40", "26 01:30:10"]


def test_a_replayed_request_makes_no_second_cron(api):
    overdue(api, "a")
    overdue(api, "a")
    assert len(api.rows(cron_rows)) == 1
