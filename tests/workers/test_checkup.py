import json

from tests.support.processes import free_port


def check(project, *words):
    ran = project.command("check", *words)
    assert "Traceback" not in ran.stderr
    return ran


def test_it_lists_what_follows_an_unknown_outcome_and_calls_nothing(project, either_stack):
    project.server["tools"] = {
        "invoice": {"idempotency_argument": "key"},
        "wire": {"reconcile": "tests.support.hooks:reconcile"},
        "freeze": {"repeatable": False, "approval": True},
    }
    project.client  # noqa: B018 - this migrates
    ran = check(project, "--json")
    tools = {
        t["name"]: (t["after_unknown"], t["approval"]) for t in json.loads(ran.stdout)["tools"]
    }
    assert ran.returncode == 0
    assert tools.items() >= {
        ("bank__balance", ("repeat", False)),
        ("bank__invoice", ("repeat", False)),
        ("bank__wire", ("reconciler", False)),
        ("bank__freeze", ("person", True)),
        ("bank__transfer", ("person", False)),
    }
    assert project.effects() == []


def test_it_reports_every_part_that_is_broken(project):
    nowhere = f"127.0.0.1:{free_port()}"
    project.settings |= {"database": f"postgresql://{nowhere}/x", "broker": f"redis://{nowhere}"}
    project.settings["servers"]["gone"] = {"url": f"http://{nowhere}/mcp"}
    project.settings["agents"]["lost"] = {"factory": "no_such_module:build"}
    project.server["tools"] = {"transfr": {"approval": True}}
    ran = check(project)
    failed = [line for line in ran.stdout.splitlines() if line.startswith("FAILED")]
    causes = ["database", "broker", "'transfer'?", "'gone'", "'transfer'?", "no_such_module"]
    assert ran.returncode == 1
    assert all(cause in line for cause, line in zip(causes, failed, strict=True)), failed
