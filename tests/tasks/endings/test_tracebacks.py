from holdover.config.environment import LONGEST_TRACEBACK
from tests.tasks.graphs.shapes import chain

SECRET = "the-first-hidden-line\nthe-second-hidden-line"


def deep_inside(key):
    raise ExceptionGroup("<b>two</b>", [ValueError("plain"), ValueError(key + "!" * 50_000)])


def bill(state, config):
    deep_inside(config["configurable"]["key"])


def test_only_operators_see_where_a_graph_raised(project, deploy, web, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    deploy(chain(bill), context={"key": "${KEY}"})
    job = {"agent": "teller", "input": {"log": []}, "operation_id": "job", "user": "ann"}
    project.client.submit(**job)
    traceback = project.run().error.traceback
    assert "in deep_inside" in traceback
    assert "hidden-line" not in traceback
    assert len(traceback) < LONGEST_TRACEBACK + 10
    assert "deep_inside" not in repr(project.client.history("job"))
    assert "in deep_inside" in project.command("status", "job").stdout
    assert project.client.status("job", user="ann").error.traceback is None

    web.start()
    operator = web.api(web.key(role="operator"))
    assert operator.get("/api/operations/job").json()["error"]["traceback"] == traceback
    page = web.browser(role="operator").get("/operation", params={"id": "job"}).text
    assert "in deep_inside" in page
    assert "<b>two" not in page
    answers = [web.browser("ann").get("/operation", params={"id": "job"})]
    for key in (web.key("ann"), web.key(role="service")):
        api = web.api(key)
        answers.append(api.post("/api/operations", json=job))
        for path in ("", "/job", "/job/history", "/job/events"):
            answers.append(api.get(f"/api/operations{path}", params={"user": "ann"}))
    for answer in answers:
        assert "ValueError: plain" in answer.text
        assert "deep_inside" not in answer.text
