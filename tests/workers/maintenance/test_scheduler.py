import contextlib
import tomllib
from datetime import datetime, timedelta

import pytest

from holdover import ConfigError
from holdover.config import parse_config
from holdover.ledger.connection.database import Database
from holdover.ledger.requests import schedules
from holdover.scratch.config import ScratchConfig
from tests.support.docs import example
from tests.support.processes import until

REPORT = tomllib.loads(example("docs/how-to/schedules.md", "[schedules."))["schedules"]["report"]


def config(folder, **changes):
    tables = {"agents": {"clerk": {"model": "m"}}, "schedules": {"report": REPORT | changes}}
    return parse_config(tables, folder / "holdover.toml")


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        (REPORT["cron"], "2027-01-04", ["08:00"]),
        ("30 2 * * *", "2027-03-28", ["01:00"]),
        ("30 2 * * *", "2027-10-31", ["00:30"]),
        ("30 * 31 * *", "2027-10-31", [f"{hour:02}:30" for hour in range(9)]),
    ],
)
def test_ticks_when_the_clocks_change(tmp_path, cron, day, expected):
    schedule = config(tmp_path, cron=cron).schedules["report"]
    ticks = [midnight := datetime.fromisoformat(f"{day}T00:00Z")]
    for minutes in range(0, 9 * 60, 5):
        if tick := schedule.latest_tick(ticks[-1], midnight + timedelta(minutes=minutes)):
            ticks.append(tick)
    assert [f"{tick:%H:%M}" for tick in ticks[1:]] == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cron": "0 0 9 * * *"}, "write minute, hour"),
        ({"cron": "0 25 * * *"}, "bad hour"),
        ({"timezone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ({"agent": "clerc"}, "Did you mean 'clerk'"),
        ({"input": {}}, "either prompt or input"),
        ({"context": {"thread_id": "t"}}, "may not set"),
        ({"context": {"key": "${PATH}"}}, "stored in the ledger"),
    ],
)
def test_a_bad_schedule_is_refused(tmp_path, changes, cause):
    with pytest.raises(ConfigError, match=cause):
        config(tmp_path, **changes)


def test_a_scratch_ledger_has_no_schedules(tmp_path):
    assert ScratchConfig.of(config(tmp_path), tmp_path).schedules == {}


def test_a_worker_runs_the_tick_that_it_missed(project):
    yearly = {"cron": "0 0 1 1 *", "agent": "teller", "prompt": project.plan()}
    project.settings["schedules"] = {"report": yearly}
    client = project.client

    def seen_years_ago(tx):
        tx.now -= timedelta(days=1000)
        schedules.advance(tx, "report", client.config.schedules["report"])

    with contextlib.closing(Database(client.config)) as database:
        database.write(seen_years_ago)
    assert project.host
    (operation,) = until(client.list)
    assert project.run(operation.operation_id).status == "completed"
