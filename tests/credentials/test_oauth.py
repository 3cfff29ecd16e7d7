"""Each user's own consent, against an authorization server and a protected FastMCP server."""

import pytest

from holdover import Status
from holdover.errors import HoldoverError
from holdover.ledger.auth import tokens
from holdover.ledger.execution import attempts
from holdover.ledger.fleet import workers
from holdover.ledger.questions import answers, consents
from holdover.workers.checkup import check_up
from holdover.workers.host import Host
from tests.credentials.authority import CLIENT_SECRET
from tests.credentials.conftest import Person
from tests.support.processes import until
from tests.support.project import asked, call, completed

KEY, NEW_KEY = "k" * 32, "n" * 32


def connect(project, who):
    project.submit(id=f"first-{who.name}", user=who.name)
    who.consent(project.question(f"first-{who.name}"))
    project.text(f"first-{who.name}")


def pay(project, id, user="ann"):
    project.submit(call("pay"), id=id, user=user)
    return project.run(id)


def test_two_users_through_a_killed_worker_an_expired_token_and_a_revoked_grant(
    project, web, authority
):
    project.server["oauth"] = {}
    first = project.worker("w1")
    web.start()
    ann, bob = (Person(name, web.browser(name)) for name in ("ann", "bob"))
    for id in ("ann-1", "ann-2", "bob-1"):
        project.submit(call("pay"), id=id, user=id[:3])
    questions = {id: asked(project.wait(id)) for id in ("ann-1", "ann-2", "bob-1")}
    assert {(q.request_type, *q.actions) for q in questions.values()} == {("consent",)}
    first.kill()
    project.worker("w2")

    ann.consent(questions["ann-1"])
    assert [completed(project.wait(id)) for id in ("ann-1", "ann-2")] == ["pay by ann"] * 2
    assert asked(project.client.status("bob-1")) == questions["bob-1"]
    bob.consent(questions["bob-1"])
    assert completed(project.wait("bob-1")) == "pay by bob"

    authority.expire()
    project.submit(call("pay"), id="expired", user="ann")
    assert completed(project.wait("expired")) == "pay by ann"
    assert authority.grants["refresh_token"] == 1

    authority.revoke("ann")
    for id, user in [("revoked", "ann"), ("bob-2", "bob")]:
        project.submit(call("pay"), id=id, user=user)
    assert completed(project.wait("bob-2")) == "pay by bob"
    ann.consent(asked(project.wait("revoked")))
    assert completed(project.wait("revoked")) == "pay by ann"
    assert sorted(authority.effects) == [("pay", "ann")] * 4 + [("pay", "bob")] * 2

    # The ledger with its journal, the broker's messages, and every log.
    written = b"".join(file.read_bytes() for file in project.folder.rglob("*") if file.is_file())
    assert b"pay by ann" in written
    assert b"attempt ended" in written
    assert [secret for secret in authority.issued if secret.encode() in written] == []
    assert (project.folder / ".holdover/token-keys").stat().st_mode & 0o077 == 0


def test_a_state_works_once_and_only_for_the_login_that_began_it(project, person, authority):
    ann, elsewhere, bob = person("ann"), person("ann"), person("bob")
    project.submit(call("pay"), user="ann")
    callback = ann.decide(project.question())
    assert bob.browser.get(callback).status_code == 403
    assert elsewhere.browser.get(callback).status_code == 403
    assert ann.browser.get(callback.replace("state=", "state=x")).status_code == 403
    assert not authority.grants
    assert ann.browser.get(callback).status_code == 200
    assert project.text() == "pay by ann"

    authority.revoke("ann")
    question = asked(pay(project, "later"))
    assert ann.browser.get(callback).status_code == 409
    assert asked(project.client.status("later")) == question
    assert authority.grants["authorization_code"] == 1


def test_nobody_but_its_user_gives_consent_and_only_in_a_browser(project, person):
    person("ann")
    question = asked(pay(project, "job"))
    path = f"/consent/{question.question_id}"
    assert person("bob").browser.get(path).status_code == 404
    assert person(None, "operator").browser.get(path).status_code == 403
    assert person("root", "operator").browser.get(path).status_code == 403
    for user in ("ann", None):
        with pytest.raises(HoldoverError):
            project.client.answer(question.question_id, "accept", user=user)
        with pytest.raises(HoldoverError, match=path):
            project.client.backend.database.write(answers.answer, question, "accept", {}, user)
    assert asked(project.client.status("job")) == question
    assert project.settings["public_url"] + path in project.command("questions").stdout


def test_a_user_who_says_no_can_still_say_yes(project, person):
    ann = person("ann")
    question = asked(pay(project, "job"))
    assert "Access was not given" in ann.browser.get(ann.decide(question, allows=False)).text
    assert asked(project.client.status("job")) == question
    ann.consent(question)
    assert project.text() == "pay by ann"
    assert ann.browser.get(f"/consent/{question.question_id}").status_code == 409


def test_a_call_that_needs_more_scopes_parks_and_repeats_nothing(project, person, authority):
    project.server["oauth"] = {
        "issuer": authority.url,
        "client_id": "known",
        "client_secret": CLIENT_SECRET,
    }
    connect(project, ann := person("ann"))
    project.submit([call("pay"), call("wire")], user="ann")
    question = project.question()
    assert question.arguments == {"server": "bank", "scopes": ["wire"]}
    ann.consent(question)
    assert project.text() == "pay by ann; wire by ann"
    assert authority.effects == [("pay", "ann"), ("wire", "ann")]
    assert list(authority.clients) == ["known"]


def test_two_workers_never_spend_one_refresh_token(project, either_stack, person, authority):
    project.settings["token_keys"] = [KEY]
    connect(project, person("ann"))
    other = Host(project.config(), "other", 4)
    other.start()
    authority.expire()
    authority.refused.clear()
    authority.may_refresh.clear()
    try:
        attempts = []
        for id, host in {"a": project.host, "b": other}.items():
            project.submit(call("pay"), id=id, user="ann")
            attempts.append(host.begin(id, "task"))
        until(lambda: len(authority.refused) >= 2 and authority.spent, "both to be refused")
        authority.may_refresh.set()
        assert [attempt.result() for attempt in attempts] == ["completed"] * 2
    finally:
        other.close()
    assert [completed(project.client.status(id)) for id in "ab"] == ["pay by ann"] * 2
    assert list(authority.spent.values()) == [1]
    assert len(authority.effects) == 2


def test_a_token_at_the_end_of_its_life_is_renewed_before_it_is_refused(project, person, authority):
    authority.lifetime_seconds = 1
    connect(project, person("ann"))
    ids = map(str, range(1000))
    until(lambda: completed(pay(project, next(ids))) and authority.spent)
    assert authority.refused == []


def test_an_authorization_server_that_is_down_delays_a_job(project, person, authority):
    connect(project, person("ann"))
    authority.expire()
    authority.is_down = True
    project.submit(call("pay"), user="ann")
    assert project.attempt().status is Status.QUEUED
    assert "no token for now" in project.events("backed_off")[0]["message"]


def test_consent_that_is_given_while_a_job_parks_is_not_asked_for_again(project, either_stack):
    project.submit(user="ann")
    write, worker = (
        project.client.backend.database.write,
        workers.Identity("w", frozenset(["teller"]), 1),
    )
    write(workers.beat, worker, 60, False)
    lease = write(attempts.claim, "job", worker).lease
    write(consents.note, "ann", "bank")
    write(attempts.park, lease, [consents.ask_for("bank")], None, 60)
    assert project.client.status("job").status is Status.QUEUED
    lease = write(attempts.claim, "job", worker).lease
    write(attempts.park, lease, [consents.ask_for("bank")], None, 60)
    assert asked(project.client.status("job")).request_type == "consent"


def test_keys_are_rotated_without_asking_anyone_again(project, person):
    connect(project, person("ann"))
    file = project.folder / ".holdover/token-keys"
    old = file.read_text()
    assert project.command("tokens", "rotate").returncode == 0
    file.write_text(file.read_text().replace(old, ""))
    assert completed(pay(project, "generated")) == "pay by ann"

    project.settings["token_keys"] = [KEY]
    assert project.command("tokens", "rotate").returncode == 0
    file.unlink()
    project.settings["token_keys"] = [NEW_KEY, KEY]
    assert completed(pay(project, "both")) == "pay by ann"

    project.settings["token_keys"] = [NEW_KEY]
    assert "Add that key to token_keys" in pay(project, "lost").error.message
    assert project.command("tokens", "rotate", "--drop-unreadable").returncode == 0
    assert asked(pay(project, "anew")).request_type == "consent"


def test_a_user_whose_tokens_are_deleted_is_asked_again(project, person):
    for name in ("ann", "bob"):
        connect(project, person(name))
    project.client.backend.database.write(tokens.forget, "ann")
    assert asked(pay(project, "ann")).request_type == "consent"
    assert completed(pay(project, "bob", "bob")) == "pay by bob"


def test_a_job_without_a_user_fails_and_says_why(project, person):
    assert "this job has no user" in pay(project, "job", None).error.message


def test_a_ledger_that_is_named_needs_keys_that_are_named(project, person):
    project.settings["database"] = f"sqlite:///{project.folder}/own.db"
    assert "token_keys" in pay(project, "job").error.message


def test_the_check_finds_the_authorization_server(project, person, authority):
    project.client.workers()
    checkup = check_up(project.config())
    assert checkup.ok, checkup
    (finding,) = [each for each in checkup.findings if each.subject == "server bank"]
    assert authority.url in finding.message
    assert f"{project.settings['public_url']}/consent/callback/" in finding.message
