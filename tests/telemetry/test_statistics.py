from datetime import timedelta

import pytest

from holdover.ledger import statistics
from holdover.ledger.connection import schema
from holdover.ledger.execution import attempts
from holdover.ledger.requests.submissions import Timing
from tests.ledger.driver import DONE, Driver, ask


def test_only_a_job_that_waits_for_a_worker_counts_as_due(database_url, tmp_path):
    with Driver(database_url, tmp_path, max_running_per_user=1) as ledger:
        schema.migrate(ledger.database)
        ledger.write(attempts.complete, ledger.start("done", user=None), DONE)
        ledger.park(ledger.start("asking", user=None, thread="t"), ask("r", "reconcile"), ask())
        ledger.submit("behind", user=None, thread="t")
        ledger.submit("later", user=None, timing=Timing(timedelta(hours=1), None))
        ledger.write(attempts.back_off, ledger.start("resting", user=None), "down", 3600, 9000)
        for user in ("ann", "bob"):
            ledger.start(f"{user}-1", user=user)
            ledger.submit(f"{user}-2", user=user)
        ledger.pass_time(100)
        assert ledger.read(statistics.take).due == {}

        ledger.submit("due", user=None)
        ledger.pass_time(200)
        found = ledger.read(statistics.take)
        assert found.due == {"clerk": statistics.Waiting(1, pytest.approx(200, abs=40))}
        one = statistics.Waiting(1, pytest.approx(300, abs=40))
        assert found.questions == {"form": one, "reconcile": one}
        assert found.held == {"user": 2}
        counts = {"completed": 1, "waiting_for_input": 1, "running": 2, "queued": 6}
        assert found.operations == {("clerk", status): n for status, n in counts.items()}
        assert found.workers == 1
        ledger.pass_time(600)
        assert ledger.read(statistics.take).workers == 0
