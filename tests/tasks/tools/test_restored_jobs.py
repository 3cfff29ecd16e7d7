"""The calls of a job that may have got further than its restored ledger knows."""

import pytest
from langchain_core.tools import tool

from holdover.ledger.requests.restoring import after_restore
from tests.support.project import call
from tests.tasks.nodes import saying, side_by_side


def restored(project):
    project.stop_host()
    project.client.backend.database.write(after_restore)


def test_each_unsafe_call_is_asked_about_once_and_safe_ones_never(project):
    safe = [call("balance", account="a"), call("freeze", account="a")]
    project.submit(safe, call("transfer", to="one"), call("transfer", to="two"))
    restored(project)
    for sent, name in enumerate(("one", "two"), 1):
        assert (project.question().arguments, len(project.effects())) == ({"to": name}, sent)
        project.answer("retry")
    assert project.text().endswith("sent 10 to one; sent 10 to two")


def test_a_call_that_was_begun_is_asked_about_before_its_answer_is_sent(project):
    project.submit(call("loan", to="ann"))
    project.question()
    restored(project)
    project.answer(start="2027-02-01")
    assert (project.question().request_type, project.effects()) == ("reconcile", [])
    project.answer("retry")
    assert project.text() == "lent to ann from 2027-02-01"
    assert len(project.journal.read("draft")) == 1


def test_a_decline_does_not_tell_the_model_that_a_forgotten_call_was_not_run(project):
    project.server["tools"] = {"transfer": {"approval": True}}
    project.submit(call("transfer", to="ann"))
    project.question()
    restored(project)
    project.answer("decline")
    assert "may have run before a backup was restored" in project.text()


def test_a_permit_from_before_a_restore_permits_nothing(project):
    project.submit(call("transfer", to="ann"))
    restored(project)
    project.question()
    project.answer("retry")
    restored(project)
    assert (project.question().request_type, project.effects()) == ("reconcile", [])
    project.answer("fail")
    project.error()
    assert [each.tool for each in project.client.status("job").unknown_calls] == ["bank__transfer"]


@pytest.mark.parametrize(
    ("verdict", "status"), [("happened", "completed"), ("not", "waiting_for_input")]
)
def test_a_reconciler_can_find_a_forgotten_call_but_not_rule_it_out(project, verdict, status):
    project.server["tools"] = {"transfer": {"reconcile": "tests.support.hooks:reconcile"}}
    project.journal.choose("verdict", verdict)
    project.submit(call("transfer", to=str(project.folder)))
    restored(project)
    assert (project.run().status, project.effects()) == (status, [])


def test_a_successor_is_not_told_that_a_forgotten_call_was_not_run(project):
    project.server["tools"] = {"transfer": {"approval": True}}
    project.submit(call("transfer", to="ann"), thread="t")
    project.question()
    restored(project)
    project.client.cancel("job")
    project.submit(id="next", thread="t")
    assert "may have had its effect" in project.text("next")


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_local_tool_is_asked_about_wherever_it_runs(project, deploy, is_recorded):
    sent = []

    @tool
    def mail(to: str) -> str:
        """Send a mail."""
        sent.append(to)
        return "sent"

    def send(_):
        return saying(mail.invoke({"to": "ann"}))

    def idle(_):
        return saying("sent")

    def in_the_factory(config):
        send(None)
        return side_by_side(idle)

    deploy(side_by_side(send) if is_recorded else in_the_factory, per_job=True)
    project.submit()
    restored(project)
    question = project.question()
    assert (question.tool, "done" in question.actions, sent) == ("mail", is_recorded, [])
    project.answer("retry")
    assert (project.text(), sent) == ("sent", ["ann"])
