"""A job fails for its workers' deaths only if nothing else can have caused the last."""

from holdover import Status
from holdover.ledger.execution import sweeps
from holdover.ledger.sql import tables
from tests.ledger.driver import Driver
from tests.support.project import call, completed


def die_with(ledger, *operation_ids):
    worker = ledger.new_worker(agents=["teller"])
    for operation_id in operation_ids:
        assert ledger.claim(operation_id, worker)
    ledger.write(
        lambda tx: tx.update(tables.workers, worker_id=worker.worker_id, lease_ends_at=tx.now)
    )
    ledger.write(sweeps.recover_worker, worker.worker_id)


def test_a_sixth_death_in_company_does_not_fail_a_job(project, tmp_path):
    project.submit(id="innocent")
    with Driver(project.client.backend.database.address, tmp_path) as ledger:
        for poison in ("first", "second", "third"):
            project.submit(id=poison)
            for _ in range(3):
                die_with(ledger, "innocent", poison)
        assert ledger.status("innocent") is Status.QUEUED
        die_with(ledger, "innocent")
        assert ledger.status("innocent") is Status.FAILED


def test_the_worker_hands_its_other_jobs_back_before_a_last_try(project, tmp_path):
    project.submit(id="suspect")
    with Driver(project.client.backend.database.address, tmp_path) as ledger:
        for _ in range(5):
            die_with(ledger, "suspect")
    project.journal.close("turn-1")
    project.submit(call("transfer", to="a"), id="neighbour")
    neighbour = project.host.begin("neighbour", "task")
    project.journal.wait_for("turn-1")
    completed(project.run("suspect"))
    assert neighbour.result() == "handed back"
    project.journal.open("turn-1")
    assert (project.text("neighbour"), len(project.effects())) == ("sent 10 to a", 1)
