"""What Flower shows of real workers."""

import json
from urllib.request import urlopen

from tests.support.processes import free_port, until
from tests.support.project import call, completed


def test_flower_shows_each_attempt_and_a_killed_worker(project, either_stack):
    port = free_port()
    flower = project.spawn(
        "flower", "holdover", "flower", "--port", port, FLOWER_UNAUTHENTICATED_API="true"
    )
    workers = {name: project.worker(name) for name in ("a", "b")}
    flower.wait_for_port(port)

    def get(path):
        with urlopen(f"http://127.0.0.1:{port}/{path}") as response:
            return json.load(response)

    def online():
        listed = get("workers?json=1")["data"]
        return {worker["hostname"].partition("@")[0]: worker["status"] for worker in listed}

    until(lambda: online() == {"a": True, "b": True}, "both workers")
    project.journal.close("turn-0")
    project.submit(call("loan", to="a-private-name"))
    project.journal.wait_for("turn-0")
    victim = project.client.status("job").worker
    workers[victim].kill()
    project.journal.open("turn-0")
    project.wait()
    project.answer(start="2027-03-01")
    completed(project.wait())
    project.client.submit("teller", "a-private-prompt that is no plan", operation_id="bad")

    def attempts():
        tasks = sorted(get("api/tasks").values(), key=lambda task: task["received"] or 0)
        seen = [(task["args"], task["state"], task["result"]) for task in tasks]
        return [each for each in seen if "skipped" not in str(each[2])]

    expected = [
        ("['job']", "RETRY", "lost"),
        ("['job']", "SUCCESS", "parked"),
        ("['job']", "SUCCESS", "completed"),
        ("['bad']", "FAILURE", "failed"),
    ]
    until(lambda: attempts() == expected, "the attempts")
    assert online() == {name: name != victim for name in workers}
    assert sum(each.get("task-failed", 0) for each in get("workers?json=1")["data"]) == 1
    assert "a-private" not in json.dumps(get("api/tasks"))
