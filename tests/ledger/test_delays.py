"""Why an operation is not moving."""

from datetime import timedelta

from sqlalchemy import event

from holdover import Delay, DelayReason
from holdover.ledger import views
from holdover.ledger.execution import attempts, calls
from holdover.ledger.fleet.life_locks import life_lock
from holdover.ledger.requests.submissions import Timing
from holdover.ledger.sql.tables import operations
from tests.ledger.driver import DONE, LEASE_SECONDS, Driver, result
from tests.support.processes import until


def reason(ledger, name="op"):
    delay = ledger.operation(name).delay
    return delay and delay.reason


def test_a_due_job_says_what_kind_of_worker_it_lacks(ledger):
    ledger.submit()
    assert reason(ledger) == "no_worker"
    ledger.new_worker(agents=["other"])
    assert reason(ledger) == "no_worker_for_agent"
    ledger.new_worker()
    assert reason(ledger) is None
    ledger.pass_time(10)
    job = ledger.operation()
    assert job.delay == Delay(DelayReason.QUEUE, since=job.created_at)
    ledger.pass_time(LEASE_SECONDS)
    assert reason(ledger) == "no_worker"


def test_a_worker_is_silent_once_its_lease_ends_and_dead_once_its_lock_is_free(ledger):
    lock = life_lock(ledger.database, ledger.worker.worker_id)
    ledger.beat(ledger.worker, lock.hold())
    ledger.start()
    ledger.submit("next")
    assert reason(ledger) is None
    ledger.pass_time(LEASE_SECONDS + 1)
    assert reason(ledger) == "worker_silent"
    ledger.beat(ledger.worker, True)
    lock.release()
    until(lambda: reason(ledger) == "worker_dead")
    assert (ledger.status(), reason(ledger, "next")) == ("running", "no_worker")


def test_a_job_names_the_first_on_its_thread_only_to_those_who_may_see_it(ledger):
    ledger.park(ledger.start("first", thread="t"))
    for name in ("second", "third"):
        ledger.submit(name, thread="t")
    assert reason(ledger, "first") is None
    assert ledger.read(views.operation, "third", "ann").delay.behind == "first"
    given_away = operations.update().filter_by(operation_id="first").values(user="bob")
    ledger.write(lambda tx: tx.execute(given_away))
    assert ledger.read(views.operation, "third", "ann").delay == Delay(DelayReason.THREAD)
    assert ledger.operation("third").delay.behind == "first"


def test_a_backoff_gives_its_own_error_and_its_end(ledger):
    ledger.write(attempts.back_off, ledger.start(), "An older error.", 0, 900)
    ledger.pass_time(31)
    lease = ledger.claim().lease
    sent = ledger.send(lease)
    ledger.write(attempts.back_off, lease, "HTTP 429.", 120, 900)
    ledger.write(calls.end_round, lease, sent, result("late"))
    job = ledger.operation()
    ends = job.updated_at + timedelta(seconds=120)
    assert job.delay == Delay(DelayReason.BACKOFF, error="HTTP 429.", until=ends)
    ledger.pass_time(121)
    assert reason(ledger) is None


def test_a_start_time_and_a_limit_are_named(migrated_url, tmp_path):
    with Driver(migrated_url, tmp_path, max_running_per_user=1) as ledger:
        ledger.start("running")
        ledger.submit("held")
        ledger.submit("later", timing=Timing(timedelta(hours=1), None))
        assert ledger.operation("held").delay == Delay(DelayReason.LIMIT, limit="user ann")
        later = ledger.operation("later")
        assert later.delay == Delay(DelayReason.START_TIME, until=later.start_at)


def test_a_list_costs_the_same_however_long_and_a_finished_job_nothing(ledger):
    def statements(view, *args, **kwargs):
        seen = []

        def look(tx):
            event.listen(tx.connection, "before_cursor_execute", lambda *a: seen.append(a[2]))
            view(tx, *args, **kwargs)

        ledger.read(look)
        return seen

    def one_of_each(n):
        ledger.write(attempts.back_off, ledger.start(f"first{n}", thread=f"t{n}"), "No.", 99, 900)
        ledger.submit(f"behind{n}", thread=f"t{n}")
        ledger.submit(f"unserved{n}", agent="other")
        ledger.start(f"running{n}")
        return len(statements(views.newest_operations, limit=50))

    assert len({one_of_each(n) for n in range(5)}) == 1
    reasons = {reason(ledger, f"{name}4") for name in ("first", "behind", "unserved", "running")}
    assert reasons == {"backoff", "thread", "no_worker_for_agent", None}
    ledger.write(attempts.complete, ledger.start("done"), DONE)
    row, unknown_calls = statements(views.operation, "done")
    assert ("holdover_operations" in row, "holdover_calls" in unknown_calls) == (True, True)
