"""A job is cancelled while it runs, and what its thread's next job is told."""

import pytest

from holdover import Status
from tests.support.processes import PATIENCE_SECONDS
from tests.support.project import call
from tests.tasks.background import start_attempt

PAY = call("transfer", to="acme")


def cancel_at(project, gate, *turns, **options):
    project.journal.close(gate)
    project.submit(*turns, **options)
    attempt = start_attempt(project)
    project.journal.wait_for(gate)
    project.client.cancel("job")
    return attempt


def told_to_successor(project):
    project.submit(id="next", thread="talk")
    return project.text("next")


def test_a_cancel_drops_a_model_call_that_never_answers(project):
    project.settings["lease_seconds"] = 3
    cancel_at(project, "turn-0", PAY).result(PATIENCE_SECONDS)
    assert project.client.status("job").status is Status.CANCELLED


def test_no_call_starts_after_a_cancel_that_the_worker_has_not_heard_of(project):
    attempt = cancel_at(project, "turn-0", PAY)
    project.journal.open("turn-0")
    attempt.result(PATIENCE_SECONDS)
    assert project.events("call_sent") == project.effects() == []


def test_a_call_in_flight_at_a_cancel_is_recorded_and_is_the_last(project):
    attempt = cancel_at(project, "after-effect", PAY, PAY, thread="talk")
    assert [each.tool for each in project.client.status("job").unknown_calls] == ["bank__transfer"]
    project.journal.open("after-effect")
    attempt.result(PATIENCE_SECONDS)
    operation = project.client.status("job")
    assert (operation.status, operation.unknown_calls) == (Status.CANCELLED, [])
    assert (told_to_successor(project), len(project.effects())) == ("sent 10 to acme", 1)


def test_a_successor_is_told_what_became_of_each_open_call(project):
    project.server["tools"] = {"freeze": {"approval": True}}
    project.submit([PAY, call("freeze", account="a"), call("loan", to="acme")], thread="talk")
    assert len(project.run().questions) == 2
    project.client.cancel("job")
    known, unapproved, asking = told_to_successor(project).split("; ")
    assert known == "sent 10 to acme"
    assert "was not run" in unapproved
    assert "was begun" in asking
    assert (len(project.effects()), project.events("call_sent", "next")) == (1, [])


@pytest.mark.parametrize("end", ["cancelled", "failed"])
def test_a_successor_is_told_that_an_outcome_is_unknown(project, end):
    project.journal.choose("fault", {"status": 502, "times": 1})
    project.submit(PAY, thread="talk")
    project.question()
    if end == "cancelled":
        project.client.cancel("job")
    else:
        project.answer("fail")
        project.error()
    assert "outcome is unknown" in told_to_successor(project)
    assert project.events("call_sent", "next") == []


def test_a_refused_call_does_not_inherit_the_result_of_an_earlier_turn(project):
    project.journal.close("turn-1")
    project.submit(PAY, PAY, thread="talk")
    attempt = start_attempt(project)
    project.journal.wait_for("turn-1")
    project.journal.choose("fault", {"status": 403, "times": 1})
    project.journal.open("turn-1")
    attempt.result(PATIENCE_SECONDS)
    assert "403" in project.error()
    first, second = told_to_successor(project).split("; ")
    assert first == "sent 10 to acme"
    assert "was not run" in second
    assert len(project.effects()) == 1
