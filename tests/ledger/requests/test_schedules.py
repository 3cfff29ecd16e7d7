from datetime import datetime

from holdover import Forbidden
from holdover.config.schedules import ScheduleConfig
from holdover.ledger.requests import schedules
from holdover.ledger.sql import tables
from tests.ledger.driver import at_once


def daily(hour=9, **fields):
    return ScheduleConfig(**{"cron": f"0 {hour} * * *", "agent": "clerk", "prompt": "Go"} | fields)


def look(ledger, moment, schedule):
    """One worker's pass, in January 2030. Returns what came of each write."""

    def then(tx, work, *args):
        tx.now = datetime.fromisoformat(f"2030-01-{moment}Z")
        return work(tx, *args)

    due = ledger.read(then, schedules.needing_attention, {"report": schedule})
    return [ledger.write(then, schedules.advance, name, schedule) for name in due]


def submitted(ledger):
    return [row.operation_id for row in ledger.rows(tables.operations)]


def test_a_new_schedule_waits_for_its_first_tick_and_writes_nothing_meanwhile(ledger):
    assert look(ledger, "01T09:01", daily()) == [None]
    assert look(ledger, "02T08:59", daily()) == []
    assert look(ledger, "02T09:00", daily(context={"a": 1})) == ["report:2030-01-02T09:00Z"]
    assert look(ledger, "02T09:01", daily()) == []
    (stored,) = ledger.rows(tables.inputs)
    assert (stored.input["messages"][0]["content"], stored.context) == ("Go", {"a": 1})


def test_workers_make_one_operation_even_if_their_prompts_differ(ledger):
    for moment in ("01T08:00", "01T09:00"):
        looks = (lambda p=p, m=moment: look(ledger, m, daily(prompt=p)) for p in "abcd")
        outcomes = [each for found in at_once(*looks) for each in found if each]
    assert outcomes == submitted(ledger) == ["report:2030-01-01T09:00Z"]


def test_after_downtime_only_the_latest_tick_runs(ledger):
    for moment in ("01T08:00", "20T12:00", "20T12:01"):
        look(ledger, moment, daily())
    assert submitted(ledger) == ["report:2030-01-20T09:00Z"]


def test_changing_the_time_and_back_makes_up_for_nothing(ledger):
    for moment, hour in [("01T08:00", 9), ("01T08:30", 7), ("01T08:40", 10), ("01T10:00", 10)]:
        look(ledger, moment, daily(hour))
    look(ledger, "01T11:00", daily(9))
    assert submitted(ledger) == ["report:2030-01-01T10:00Z"]


def test_a_refused_tick_is_reported_once(ledger):
    ledger.submit(thread="t", user="ann")
    look(ledger, "01T08:00", daily(thread="t"))
    (refusal,) = look(ledger, "01T09:00", daily(thread="t"))
    assert isinstance(refusal, Forbidden)
    assert look(ledger, "01T09:01", daily(thread="t")) == []


def test_a_tick_whose_id_is_taken_runs_under_another(ledger):
    ledger.submit(taken := "report:2030-01-01T09:00Z", user="ann")
    look(ledger, "01T08:00", daily())
    (tick,) = look(ledger, "01T09:00", daily())
    assert tick.startswith(f"{taken}:")
    assert look(ledger, "01T09:01", daily()) == []
    assert sorted(submitted(ledger)) == [taken, tick]
