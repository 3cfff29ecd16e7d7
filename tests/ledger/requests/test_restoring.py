"""What `after-restore` does to the ledger. tests/stored/test_restoring.py has real backups."""

from dataclasses import replace
from datetime import timedelta

import pytest

from holdover.config.schedules import ScheduleConfig
from holdover.errors import Conflict
from holdover.ledger.execution import attempts, calls
from holdover.ledger.fleet.restores import WorkerShutOut
from holdover.ledger.requests import controls, schedules
from holdover.ledger.requests.restoring import after_restore
from holdover.ledger.requests.submissions import Timing
from holdover.ledger.sql.transaction import LeaseLost
from tests.ledger.driver import DONE, call, result


def test_only_jobs_that_may_have_run_since_the_backup_are_doubted(ledger):
    ledger.start("running")
    ledger.write(attempts.fail, ledger.start("failed"), "No.")
    ledger.submit("queued")
    ledger.submit("not due", timing=Timing(timedelta(seconds=60), None))
    report = ledger.write(after_restore)
    assert (report.unfinished, report.requeued) == (3, 1)
    ledger.submit("new")
    ledger.write(controls.retry, "failed", None)
    ledger.pass_time(61)
    worker, names = ledger.new_worker(), ["running", "failed", "queued", "not due", "new"]
    assert [name for name in names if ledger.claim(name, worker).restore] == names[:3]


def test_a_second_run_changes_no_job_and_keeps_the_span_for_resubmits(ledger):
    ledger.start()
    ledger.write(after_restore, timedelta(seconds=60))
    before = ledger.history()
    ledger.write(after_restore)
    assert ledger.history() == before
    worker = ledger.new_worker()
    for name in ("within", "after"):
        ledger.submit(name)
        assert bool(ledger.claim(name, worker).restore) == (name == "within")
        ledger.pass_time(61)
    before = ledger.everything()
    with pytest.raises(Conflict, match="workers have started since"):
        ledger.write(after_restore)
    assert ledger.everything() == before


def test_an_old_worker_writes_nothing_though_its_token_is_given_out_again(ledger):
    old = ledger.worker
    ledger.submit()
    ledger.submit("other")
    ledger.write(after_restore)
    lease = ledger.claim(worker=ledger.new_worker("new")).lease
    doubted = ledger.write(calls.presume_sent, lease, call(), {}, "r_1")
    old_lease, before = replace(lease, worker_id=old.worker_id), ledger.everything()
    erased = replace(doubted.rounds[0], outcome=None, sent_at=ledger.operation().created_at)
    for call_id in ("c1", "unheard of"):
        sent = replace(call(call_id), rounds=(erased,))
        with pytest.raises(LeaseLost):
            ledger.write(calls.end_round, old_lease, sent, result("paid"))
    with pytest.raises(LeaseLost):
        ledger.write(attempts.complete, old_lease, DONE)
    with pytest.raises(WorkerShutOut):
        ledger.beat(old)
    assert (ledger.claim("other", old), ledger.everything()) == (None, before)


def test_a_schedule_goes_on_with_its_next_tick(ledger):
    hourly = ScheduleConfig(cron="0 * * * *", agent="clerk", prompt="Report")
    ledger.write(schedules.advance, "hourly", hourly)
    ledger.pass_time(7200)
    assert ledger.read(schedules.needing_attention, {"hourly": hourly}) == ["hourly"]
    ledger.write(after_restore)
    assert ledger.write(schedules.advance, "hourly", hourly) is None
    ledger.pass_time(3600)
    assert ledger.write(schedules.advance, "hourly", hourly).startswith("hourly:")
