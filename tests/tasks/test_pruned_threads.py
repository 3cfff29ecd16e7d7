from datetime import timedelta

from holdover.ledger.retention import passes
from tests.support.processes import until
from tests.support.project import call


def test_an_agent_remembers_what_pruned_operations_did_on_its_thread(project):
    project.submit(call("transfer", to="ann"), id="first", thread="t")
    project.text("first")
    project.submit([call("transfer", to="bob"), call("loan", to="cy")], id="second", thread="t")
    project.question("second")
    project.client.cancel("second")
    project.submit(id="third", thread="t")
    database = project.client.backend.database
    rules = passes.rules_for(database, project.config(), timedelta())
    assert sum(passes.prune(database, rules)) == 1
    assert project.text("third").startswith("sent 10 to ann; sent 10 to bob; This call was begun")


def test_a_worker_prunes_only_with_retention_days(project):
    project.submit()
    project.text()
    project.settings["retention_days"] = 1e-9
    assert not project.client.status("job").pruned_at
    project.host  # noqa: B018
    until(lambda: project.client.status("job").pruned_at)
