import json
import logging
import sys
import tomllib

import pytest

from holdover import ConfigError
from holdover.config import parse_config
from holdover.config.notifications import NotificationConfig
from holdover.ledger import outbox
from holdover.ledger.connection.database import Database
from holdover.ledger.execution import attempts
from holdover.ledger.sql import tables
from holdover.scratch.config import ScratchConfig
from holdover.workers.notifications.address_book import AddressBook
from holdover.workers.notifications.sender import notification_senders
from tests.ledger.driver import TTL_SECONDS, Driver, MigratedDatabases, ask
from tests.support.docs import example
from tests.support.processes import until
from tests.support.project import ROOT

SECRET = "s3cret-token"
MARKUP = "Pay?\r\nBcc: eve@evil.example\n# @channel <!here> <at>bo</at> [a](http://e.example) *b*"
FOUND = {}


def config(folder, table, **more):
    tables = {"public_url": "https://inbox.example", "notifications": {"people": table}, **more}
    return parse_config(tables, folder / "holdover.toml")


async def find(user):
    if isinstance(found := FOUND.get(user), Exception):
        raise found
    return found


@pytest.fixture(scope="module")
def databases(request, tmp_path_factory):
    return MigratedDatabases(request, tmp_path_factory)


@pytest.fixture
def driver(request, databases, tmp_path):
    with Driver(databases.empty(getattr(request, "param", "sqlite"), tmp_path), tmp_path) as made:
        yield made


on_both_databases = pytest.mark.parametrize("driver", ["sqlite", "postgresql"], indirect=True)


def subscribe(driver, **table):
    settings = config(driver.folder, table, database=driver.url)
    driver.database.close()
    driver.database = Database(settings)
    return list(notification_senders(driver, settings, "w"))


def send(senders):
    return sum(each.one_pass() for each in senders)


@on_both_databases
def test_each_question_reaches_those_who_may_answer_it(driver, chat):
    url = f"json://{chat.host}"
    senders = subscribe(
        driver,
        url=f"{url}/team",
        operators_url=f"{url}/operators",
        user_url=f"{url}/{{user}}",
        user_urls={"cy": f"{url}/pager"},
    )
    cases = [
        (ask("a", message="private"), "ann team"),
        (ask("b", "approval", approvers=["ann", "bo", "cy"], tool="private"), "bo pager team"),
        (ask("c", "approval", approvers=["ann"]), "operators team"),
        (ask("d", "reconcile", approvers=["ann", "bo"]), "bo operators team"),
        (ask("e", "reconcile"), "operators team"),
    ]
    questions = driver.park(driver.start("private"), *(asked for asked, _ in cases))
    send(senders)
    for question, (_, people) in zip(questions, cases, strict=True):
        link = f"https://inbox.example/questions/{question.question_id}\n"
        told = [r.path[1:] for r in chat.requests if link in json.loads(r.body)["message"]]
        assert sorted(told) == people.split()
    assert not any(b"private" in each.body for each in chat.requests)
    assert driver.rows(tables.outbox) == []


@on_both_databases
def test_only_the_recipient_that_failed_is_tried_again(driver, smtp):
    senders = subscribe(driver, user_url=f"{smtp.url}&to={{user}}@shop.example")
    smtp.refused.add("bo@shop.example")
    driver.park(driver.start(), ask("a", "approval", approvers=["bo", "cy"]))
    assert (send(senders), send(senders), smtp.recipients()) == (2, 0, ["cy@shop.example"])
    smtp.refused.clear()
    driver.pass_time(6)
    assert (send(senders), smtp.recipients()) == (1, ["bo@shop.example", "cy@shop.example"])


def test_nothing_is_sent_for_a_question_that_is_not_open(driver, chat):
    senders = subscribe(driver, url=f"json://{chat.host}/team")
    driver.park(driver.start("overdue"))
    driver.pass_time(TTL_SECONDS + 1)
    driver.answer(*driver.park(driver.start("answered")))
    assert (send(senders), chat.requests, driver.rows(tables.outbox)) == (2, [], [])
    driver.let_questions_expire()
    send(senders)
    (request,) = chat.requests
    assert driver.operation("overdue").questions[0].question_id.encode() in request.body


def test_a_question_that_is_rolled_back_is_not_told(driver, chat):
    subscribe(driver, url=f"json://{chat.host}/team")
    lease = driver.start()

    def park_and_fail(tx):
        attempts.park(tx, lease, [ask()], "cp", TTL_SECONDS)
        tx.finish()
        assert outbox.has_due(tx, "people/team")
        raise KeyError

    with pytest.raises(KeyError):
        driver.write(park_and_fail)
    assert driver.rows(tables.outbox) == []


def test_only_a_table_that_has_left_the_config_loses_its_rows(driver, chat):
    subscribe(driver, url=f"json://{chat.host}/team")
    driver.park(driver.start())
    driver.pass_time(4 * 86400)
    assert not driver.write(outbox.drop_abandoned)
    subscribe(driver, operators_url=f"json://{chat.host}/team")
    assert driver.write(outbox.drop_abandoned)


def test_a_service_that_hangs_holds_up_no_other_user(driver, chat):
    (sender,) = subscribe(driver, user_url=f"json://{chat.host}/{{user}}", timeout_seconds=300)
    driver.park(driver.start("first", user="slow"))
    sender.start()
    try:
        until(lambda: chat.requests)
        driver.park(driver.start("second", user="bo"))
        until(lambda: len(driver.rows(tables.outbox)) == 1)
    finally:
        sender.stop()
    assert chat.paths() == ["/bo", "/slow"]


@pytest.mark.parametrize(
    ("to", "plain", "refused"),
    [
        ("{user}@shop.example", "ann.lee", "eve@evil.example"),
        ("{user}", "ann.lee@shop.example", "ann@shop.example@evil.example"),
    ],
)
def test_a_name_cannot_change_an_address(driver, smtp, to, plain, refused):
    senders = subscribe(driver, user_url=f"{smtp.url}&to={to}")
    endings = [",bo", " bo", "&cc=bo", ";bo", "/bo", "%2Cbo", "+bo", "#", "?x=", "<bo>", "\n"]
    names = [plain, refused, "..", *(plain + ending for ending in endings)]
    driver.park(driver.start(), ask("a", "approval", approvers=names))
    send(senders)
    assert (smtp.recipients(), driver.rows(tables.outbox)) == (["ann.lee@shop.example"], [])


def test_text_stays_text_in_a_mail(driver, smtp):
    senders = subscribe(driver, url=f"{smtp.url}&to=team@shop.example", include_text=True)
    driver.park(driver.start(), ask(message=MARKUP))
    send(senders)
    ((recipients, mail),) = smtp.mails
    assert (recipients, mail["Bcc"]) == (["team@shop.example"], None)
    assert mail.get_content_type() == "text/plain"
    assert " ".join(MARKUP.split()) in mail.get_content()


@pytest.mark.parametrize(
    ("url", "link"),
    [("mmost://{}/token", "{}"), ("json://{}/?format=markdown", "[Open the question]({})")],
)
def test_text_stays_text_in_a_chat(driver, chat, url, link):
    senders = subscribe(driver, url=url.format(chat.host), include_text=True)
    (question,) = driver.park(driver.start(), ask(message=MARKUP))
    send(senders)
    sent = json.loads(chat.requests[0].body)
    before, after = (sent.get("text") or sent["message"]).split("asks")
    assert link.format(f"https://inbox.example/questions/{question.question_id}") in before
    assert "channel" in after
    assert [each for each in [*"@<>[]*#\n", "://"] if each in after] == []


def test_a_function_finds_addresses_and_no_failure_shows_one(driver, chat, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    found = {
        "bo": f"json://{chat.host}/bo",
        "down": f"json://{chat.host}/down/{SECRET}",
        "slow": f"json://{chat.host}/slow/{SECRET}",
        "wrong": f"nosuch://{SECRET}",
        "raises": LookupError(SECRET),
    }
    monkeypatch.setitem(globals(), "FOUND", found)
    senders = subscribe(driver, find_user_url=f"{__name__}:find", timeout_seconds=2)
    driver.park(driver.start(), ask("a", "approval", approvers=[*found, "unknown"]))
    send(senders)
    entries = [each.msg for each in caplog.records if each.name == "holdover"]
    assert {each["user"]: each.get("cause") for each in entries} == {
        "down": "JSON: HTTP 503",
        "slow": "TimeoutError",
        "wrong": "Apprise cannot use the URL",
        "raises": "LookupError",
        "unknown": None,
    }
    rows = driver.rows(tables.outbox)
    assert (len(rows), chat.paths()[0]) == (4, "/bo")
    assert SECRET not in caplog.text + repr(rows)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({}, "set url, operators_url"),
        ({"url": SECRET}, "url: write one Apprise URL"),
        ({"url": f"nosuch://{SECRET}"}, "cannot use the config's notifications.people.url"),
        ({"user_urls": {"bo": f"tgram://{SECRET}"}}, "cannot use .*user_urls.bo"),
        ({"url": "json://localhost/{user}"}, "only user_url"),
        ({"user_url": f"json://localhost/{SECRET}"}, "in the URL's path"),
        ({"user_url": "json://{user}.localhost/{user}"}, "nowhere else"),
        ({"user_url": "mailto://localhost?to={user}&smtp={user}"}, "nowhere else"),
        ({"user_url": "json://localhost/{user}", "find_user_url": "a:b"}, "either"),
        ({"find_user_url": "os:sep"}, "not callable"),
        ({"url": "${UNSET_URL}"}, "needs the environment variable UNSET_URL"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, table, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        AddressBook(config(tmp_path, table), "people")
    assert SECRET not in str(raised.value)


def test_it_needs_a_public_url_and_the_extra(tmp_path, monkeypatch):
    table = {"url": "json://localhost"}
    with pytest.raises(ConfigError, match="Set public_url"):
        config(tmp_path, table, public_url=None)
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(ConfigError, match=r"holdover\[notifications\]"):
        AddressBook(config(tmp_path, table), "people")


def test_the_documented_tables_load_and_a_drill_drops_them(tmp_path, monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", SECRET)
    monkeypatch.setenv("SLACK_URL", "https://hooks.slack.com/services/T0000/B0000/abcdef")
    tables = tomllib.loads(example("docs/how-to/notifications.md", "[notifications.mail]"))
    settings = parse_config(tables, tmp_path / "holdover.toml")
    services = [AddressBook(settings, name).services for name in settings.notifications]
    assert services == [["E-Mail"], ["Slack"]]
    assert SECRET not in repr(settings)
    assert ScratchConfig.of(settings, tmp_path).notifications == {}
    reference = ROOT / "docs/reference/configuration.md"
    assert all(f"`{key}`" in reference.read_text() for key in NotificationConfig.model_fields)


def test_check_reports_each_table_and_sends_nothing(project, chat):
    project.settings["public_url"] = "https://inbox.example"
    project.settings["notifications"] = {
        "good": {"url": f"json://{chat.host}/{SECRET}"},
        "bad": {"url": f"nosuch://{SECRET}"},
    }
    ran = project.command("check", "--json")
    found = {each["subject"]: each["ok"] for each in json.loads(ran.stdout)["findings"]}
    assert (found["notifications good"], found["notifications bad"]) == (True, False)
    assert "notifications.bad.url" in ran.stdout
    assert (SECRET in ran.stdout + ran.stderr, chat.requests) == (False, [])
