"""Real workers, on both stacks."""

from tests.support.project import asked, call, completed


def test_a_job_survives_a_kill_while_it_runs_and_another_while_it_waits(project, either_stack):
    project.journal.close("turn-1")
    workers = {name: project.worker(name) for name in ("first", "second")}
    project.ready(*workers.values())
    project.submit(call("transfer", to="acme"), call("loan", to="acme"))
    project.journal.wait_for("turn-1")
    victim = workers.pop(project.client.status("job").worker)
    victim.kill()
    project.journal.open("turn-1")
    assert asked(project.wait()).message == "Lend to acme at 3 %?"

    workers.popitem()[1].kill()
    project.answer(start="2027-03-01")
    last = project.spawn("third", "celery", "-A", "holdover.workers", "worker", "-n", "third@here")
    assert completed(project.wait()) == "sent 10 to acme; lent to acme from 2027-03-01"
    assert len(project.effects()) == 2
    assert len({claim["worker"] for claim in project.events("claimed")}) == 3

    last.popen.terminate()
    assert last.wait() == 0
    assert "operation=job attempt=3 worker=third@here tool=bank__loan" in last.output
    assert "operation=job attempt=3 worker=third@here outcome=completed" in last.output


def test_an_answered_job_goes_before_new_ones(project, either_stack):
    project.submit(call("loan", to="answered"))
    project.question()
    project.stop_host()
    for number in range(5):
        project.submit(call("transfer", to="new"), id=f"new-{number}")
    project.answer(start="2027-03-01")
    project.worker("only", concurrency=1)
    completed(project.wait("new-4"))
    assert project.effects("to") == [("answered",), *[("new",)] * 5]


def test_a_call_that_may_have_had_its_effect_is_put_to_a_person(project, either_stack):
    project.journal.close("after-effect")
    first = project.worker("first")
    project.submit(call("transfer", to="acme"))
    project.journal.wait_for("after-effect")
    first.kill()
    project.journal.open("after-effect")
    question = project.question()
    assert (question.request_type, question.expires_at) == ("reconcile", None)
    project.answer("done", result="on the statement")
    assert (project.text(), len(project.effects())) == ("on the statement", 1)
