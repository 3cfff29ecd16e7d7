import base64
import contextlib
import json
import threading
import tomllib

import pytest
from sqlalchemy import event
from standardwebhooks import Webhook

from holdover import ConfigError, Conflict
from holdover.config import parse_config
from holdover.ledger import outbox
from holdover.ledger.connection.database import Database
from holdover.ledger.execution import attempts
from holdover.ledger.sql import tables
from holdover.ledger.state import leaked_secrets
from holdover.ledger.waits.awaited import Awaited
from holdover.records import Result
from holdover.scratch.config import ScratchConfig
from holdover.workers.maintenance.webhook_sender import WebhookSender
from tests.ledger.driver import DONE, TTL_SECONDS, Driver, MigratedDatabases, ask, at_once
from tests.support.docs import example
from tests.support.http_stub import HttpStub
from tests.support.processes import until

SECRET, NEWER = (f"whsec_{base64.b64encode(byte * 32).decode()}" for byte in (b"a", b"b"))
OK = (200, {}, {})


class Receiver(HttpStub):
    def __init__(self):
        super().__init__(lambda request: OK)
        self.table = {"url": f"{self.url}/hook", "secret": SECRET}
        self.released = threading.Event()

    def hang(self):
        self.respond = lambda request: self.released.wait() and OK

    def messages(self, secret=SECRET):
        return [Webhook(secret).verify(each.body, each.headers) for each in self.requests]

    def ids(self):
        return [each.headers["webhook-id"] for each in self.requests]


@pytest.fixture
def receivers():
    made = [Receiver(), Receiver()]
    yield made
    for each in made:
        each.released.set()
        each.stop()


@pytest.fixture
def receiver(receivers):
    return receivers[0]


def config(folder, table, **more):
    tables = {"public_url": "https://inbox.example", "webhooks": {"chat": table}, **more}
    return parse_config(tables, folder / "holdover.toml")


@pytest.fixture(scope="module")
def databases(request, tmp_path_factory):
    return MigratedDatabases(request, tmp_path_factory)


@pytest.fixture(params=["sqlite", "postgresql"])
def driver(request, databases, tmp_path):
    with Driver(databases.empty(request.param, tmp_path), tmp_path) as made:
        yield made


@pytest.fixture
def subscribe(driver, receiver):
    """Gives the ledger a webhook, and returns a sender on the ledger's movable clock."""

    def subscribe(**changes):
        settings = config(driver.folder, receiver.table | changes, database=driver.url)
        driver.database.close()
        driver.database = Database(settings)
        return WebhookSender(driver, settings, "chat", "w")

    return subscribe


def test_a_receiver_that_is_down_for_a_minute_loses_no_event(driver, subscribe, receiver):
    sender = subscribe()
    receiver.stop()
    driver.park(driver.start("asks"))
    driver.write(attempts.complete, driver.start("ends"), DONE)
    driver.write(attempts.fail, driver.start("fails"), "No.")
    tried = 0
    for _ in range(20):
        tried += sender.one_pass()
        driver.pass_time(3)
    assert 3 * 3 <= tried <= 3 * 5
    receiver.start()
    driver.pass_time(80)
    sender.one_pass()
    assert sorted((m["data"]["operation_id"], m["type"]) for m in receiver.messages()) == [
        ("asks", "operation.asked"),
        ("ends", "operation.completed"),
        ("fails", "operation.failed"),
    ]
    assert driver.rows(tables.outbox) == []


@pytest.mark.parametrize("settings", [{}, {"events": ["waiting"]}])
def test_a_wait_is_told_only_to_those_who_ask_for_it(driver, subscribe, receiver, settings):
    sender = subscribe(**settings)
    driver.write(attempts.park, driver.start(), [], None, 60, [Awaited("k", "signal", "private")])
    sender.one_pass()
    told = [(m["type"], m["data"]["waiting_for"]) for m in receiver.messages()]
    assert told == ([("operation.waiting", ["signal"])] if settings else [])


def test_a_question_comes_with_its_link_and_its_people_but_no_text(driver, subscribe, receiver):
    sender = subscribe(events=["asked"], secret=[NEWER, SECRET])
    asks = [
        ask("a", message="private"),
        ask("b", "approval", approvers=["ann", "bo"], arguments={"iban": "private"}),
        ask("c", "reconcile"),
    ]
    questions = driver.park(driver.start(), *asks)
    driver.write(attempts.complete, driver.start("unwanted"), DONE)
    assert sender.one_pass() == 3
    assert receiver.messages(NEWER) == receiver.messages(SECRET)
    assert {m["data"]["link"]: m["data"]["answerers"] for m in receiver.messages()} == {
        f"https://inbox.example/questions/{question.question_id}": people
        for question, people in zip(questions, [["ann"], ["bo"], []], strict=True)
    }
    assert not any(b"private" in each.body for each in receiver.requests)
    documented = json.loads(example("docs/how-to/webhooks.md", '"operation.asked"'))
    assert receiver.messages()[0]["data"].keys() == documented["data"].keys()


def test_text_is_sent_where_the_config_asks_for_it(driver, subscribe, receiver):
    sender = subscribe(include_text=True)
    driver.park(driver.start("asks"), ask(message="Pay?"))
    driver.write(attempts.complete, driver.start("ends"), DONE)
    driver.write(attempts.fail, driver.start("fails"), "No.")
    sender.one_pass()
    assert {m["data"]["text"] for m in receiver.messages()} == {"Pay?", "done", "No."}


def test_a_late_answer_tells_of_the_new_question_and_needs_no_secret(driver, subscribe, receiver):
    sender = subscribe()
    (question,) = driver.park(driver.start())
    subscribe(secret="${UNSET_SECRET}", url="${UNSET_URL}")
    driver.pass_time(TTL_SECONDS + 1)
    with pytest.raises(Conflict, match="asked anew"):
        driver.answer(question)
    sender.one_pass()
    told = {message["data"]["question_id"] for message in receiver.messages()}
    assert told == {question.question_id, driver.operation().questions[0].question_id}


def test_an_expired_operation_is_told_as_failed(driver, subscribe, receiver):
    sender = subscribe(events=["failed"])
    driver.park(driver.start())
    for _ in range(3):
        driver.let_questions_expire()
    sender.one_pass()
    (message,) = receiver.messages()
    assert (message["type"], message["data"]["status"]) == ("operation.failed", "expired")


def test_an_event_that_is_rolled_back_is_not_told(driver, subscribe):
    sender, lease = subscribe(), driver.start()

    def complete_and_crash(tx):
        attempts.complete(tx, lease, DONE)
        tx.flush()
        raise RuntimeError

    with pytest.raises(RuntimeError):
        driver.write(complete_and_crash)
    assert sender.one_pass() == 0


def test_retries_keep_their_id_follow_no_redirect_and_honour_retry_after(
    driver, subscribe, receivers
):
    sender, (receiver, elsewhere) = subscribe(timeout_seconds=0.5), receivers
    driver.write(attempts.complete, driver.start(), DONE)
    receiver.respond = lambda _: (307, {}, {"location": elsewhere.url, "retry-after": "600"})
    assert sender.one_pass() == 1
    driver.pass_time(590)
    assert sender.one_pass() == 0
    receiver.hang()
    driver.pass_time(11)
    assert sender.one_pass() == 1
    receiver.released.set()
    driver.pass_time(11)
    assert sender.one_pass() == 1
    until(lambda: len(receiver.requests) == 3)
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.requests}) == 1
    assert elsewhere.requests == []


def test_an_event_is_given_up_after_about_three_days(driver, subscribe):
    subscribe()
    driver.write(attempts.complete, driver.start(), DONE)

    def fail_to_the_end(tx):
        began = tx.now
        while row := tx.execute(tables.outbox.select()).first():
            tx.now = row.due_at
            (delivery,) = outbox.take(tx, "chat", 1, 20)
            outbox.settle(tx, [], [(delivery, 0)])
        return (tx.now - began).total_seconds() / 86400

    assert 2.6 < driver.write(fail_to_the_end) < 3.4


def test_two_workers_do_not_take_the_same_event(driver, subscribe):
    subscribe()
    driver.park(driver.start(), *(ask(f"k{number}") for number in range(10)))
    one, other = at_once(*[lambda: driver.write(outbox.take, "chat", 6, 20)] * 2)
    assert len({each.delivery_id for each in one + other}) == len(one + other) == 10


def test_a_receiver_that_hangs_holds_up_no_job_and_no_other_receiver(project, receivers):
    slow, quick = receivers
    slow.hang()
    patient = slow.table | {"timeout_seconds": 300}
    project.settings["webhooks"] = {"slow": patient, "quick": quick.table}
    for count, name in enumerate(["first", "second"], 1):
        project.submit(id=name)
        project.text(name)
        until(lambda count=count: len(slow.requests) == len(quick.requests) == count)


def test_without_webhooks_nothing_touches_the_outbox(project):
    statements = []
    project.submit()
    engine = project.host._services.database.engine
    event.listen(engine, "before_cursor_execute", lambda *args: statements.append(args[2]))
    project.text()
    until(lambda: sum("holdover_questions.expires_at <=" in each for each in statements) > 1)
    assert not [each for each in statements if "outbox" in each]


def test_another_worker_delivers_what_a_killed_one_was_sending(project, receiver):
    receiver.hang()
    project.settings["webhooks"] = {"chat": receiver.table | {"timeout_seconds": 2}}
    first = project.worker("first")
    project.submit()
    until(lambda: receiver.requests, "the first try")
    first.kill()
    receiver.released.set()
    project.worker("second")
    with contextlib.closing(Database(project.config())) as database:
        until(lambda: not database.read(lambda tx: tx.execute(tables.outbox.select()).all()))
    assert [message["type"] for message in receiver.messages()] == ["operation.completed"] * 2
    assert len(set(receiver.ids())) == 1


def test_workers_need_the_secret_unless_they_are_on_scratch(tmp_path):
    table = tomllib.loads(example("docs/how-to/webhooks.md", "[webhooks."))["webhooks"]["chat"]
    settings = config(tmp_path, table)
    with pytest.raises(ConfigError, match=r"webhooks\.chat\.secret needs"):
        settings.require_top_level()
    scratch = ScratchConfig.of(settings, tmp_path)
    scratch.require_top_level()
    assert scratch.webhooks == {}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"url": "chat.example/hook"}, "https://HOST"),
        ({"url": "https://chat.example:port/"}, "https://HOST"),
        ({"secret": "whsec_c2hvcnQ="}, "at least 24"),
        ({"secret": "not base64, though it is long enough!"}, "at least 24"),
        ({"secret": []}, "at least 1"),
        ({"events": ["askd"]}, "Did you mean 'asked'"),
    ],
)
def test_a_bad_webhook_is_refused(tmp_path, changes, cause):
    with pytest.raises(ConfigError, match=cause):
        config(tmp_path, {"url": "https://chat.example", "secret": SECRET} | changes)


def test_a_leaked_secret_leaves_in_no_text(driver, subscribe, receiver):
    sender, key = subscribe(include_text=True), "sk-live-12345678"
    asks, ends = driver.start("asks"), driver.start("ends")
    for lease in (asks, ends):
        driver.write(leaked_secrets.note, lease, "SHOP_KEY", key)
    driver.park(asks, ask(message=f"Use {key}?"))
    driver.write(attempts.complete, ends, Result(f"It is {key}", {}))
    # A notification is made of the delivery's question.
    asked = [each.question for each in driver.write(outbox.take, "chat", 2, 0) if each.question]
    assert [each.message for each in asked] == ["Use ${SHOP_KEY}?"]
    sender.one_pass()
    texts = {each["data"]["text"] for each in receiver.messages()}
    assert texts == {"Use ${SHOP_KEY}?", "It is ${SHOP_KEY}"}
