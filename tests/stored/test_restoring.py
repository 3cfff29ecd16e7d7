"""What the manual says of backups, with its own commands."""

import os
import subprocess

from holdover import Client
from tests.support.docs import example
from tests.support.project import call
from tests.support.services import program


def run(command, folder, **variables):
    programs = os.path.dirname(program(command, "postgresql"))
    variables = os.environ | variables | {"PATH": f"{programs}:{os.environ['PATH']}"}
    text = example("docs/data.md", command)
    subprocess.run(["sh", "-ec", text], cwd=folder, env=variables, check=True)


def test_a_restore_repeats_later_calls_and_keeps_the_id_only_of_those_decided(project, postgres):
    project.settings["database"] = old = postgres.new_database()
    project.server["tools"] = {"transfer": {"approval": True}}
    project.submit(call("freeze", account="before"), call("transfer", to="decided"))
    project.question()
    for job in ("undecided", "cancelled"):
        project.submit(call("freeze", account=job), id=job)
    run("pg_dump", project.folder, DATABASE_URL=old)

    def go_on():
        project.answer()
        for job in ("job", "undecided"):
            project.text(job)
        project.host.begin("cancelled", "task").result()

    go_on()
    project.stop_host()
    project.client.close()
    project.settings["database"] = new = postgres.new_database()
    run("pg_restore", project.folder, NEW_DATABASE_URL=new)
    project._client = Client(project.config())
    project.client.cancel("cancelled")
    go_on()

    sent = {}
    for effect in project.effects():
        sent.setdefault(effect.get("to") or effect["account"], []).append(effect["call_id"])
    assert {what: (len(ids), len(set(ids))) for what, ids in sent.items()} == {
        "before": (1, 1),
        "decided": (2, 1),
        "undecided": (2, 2),
        "cancelled": (1, 1),
    }
