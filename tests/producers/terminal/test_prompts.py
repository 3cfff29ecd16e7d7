import pytest

from holdover.ledger.questions import asking
from holdover.ledger.sql import tables
from tests.cli.fake_worker import approval, form, reconcile

ANSWER = "Answer ["
CTRL_C, CTRL_D = "\x03", "\x04"


@pytest.fixture
def wait(on_terminal):
    return lambda *words: on_terminal("submit", "clerk", "hello", "--id", "op", "--wait", *words)


def test_a_form_is_put_field_by_field_and_only_a_bad_field_again(fake_worker, wait):
    terminal = wait()
    terminal.expect("submitted")
    fake_worker.park(form())
    terminal.expect("attempt 1, on w1")
    terminal.reply(ANSWER, "accept")
    terminal.reply("  date: ", "")
    terminal.reply("  date: ", "tomorrow")
    terminal.reply("  seats [", "two")
    terminal.expect("not a whole number")
    terminal.reply("  seats [", "2")
    terminal.reply("  code [", "")
    terminal.expect("Fix the answer")
    terminal.reply("  date: ", "2027-01-03")
    assert fake_worker.complete() == [("accept", {"date": "2027-01-03", "seats": 2})]
    assert terminal.wait() == 0
    assert "All done." in terminal.screen


def test_neither_enter_nor_typing_ahead_approves(fake_worker, wait):
    terminal = wait()
    terminal.reply("submitted", "accept")
    terminal.expect("accept")
    fake_worker.park(approval())
    terminal.reply(ANSWER, "")
    terminal.reply(ANSWER, "decline")
    terminal.reply("  reason [", "too dear")
    assert fake_worker.complete() == [("decline", {"reason": "too dear"})]


def test_enter_takes_a_default_unless_that_is_a_yes(fake_worker, wait):
    fields = {
        "seats": {"type": "integer", "default": 1},
        "agree": {"type": "boolean", "default": True},
    }
    fake_worker.ask(form({"properties": fields}))
    terminal = wait()
    terminal.reply(ANSWER, "accept")
    terminal.reply("  seats [1]: ", "")
    terminal.reply("  agree: ", "")
    terminal.reply("  agree: ", "no")
    assert fake_worker.complete() == [("accept", {"seats": 1, "agree": False})]


def test_edited_arguments_are_shown_before_they_run(fake_worker, wait):
    fake_worker.ask(approval())
    terminal = wait()
    terminal.reply(ANSWER, "edit")
    terminal.reply("  cents [", "5")
    terminal.expect('{"cents": 5}')
    terminal.reply("Run it", "")
    terminal.reply("Run it", "yes")
    assert fake_worker.complete() == [("accept", {"cents": 5})]


def test_a_question_that_is_answered_elsewhere_ends_its_prompt(fake_worker, wait):
    question_id = fake_worker.ask(approval())
    terminal = wait()
    terminal.expect(ANSWER)
    fake_worker.client.answer(question_id, "decline")
    terminal.expect("answered elsewhere")
    fake_worker.fail()
    assert terminal.wait() == 4


def test_a_question_that_expires_is_put_anew(fake_worker, wait):
    def expire(tx):
        tx.execute(tables.questions.update().values(expires_at=tx.now))
        asking.expire_due(tx, tx.operation("op"))

    fake_worker.ask(approval())
    terminal = wait()
    terminal.expect(ANSWER)
    fake_worker.database.write(expire)
    terminal.expect(fake_worker.client.questions()[0].question_id)
    terminal.reply(ANSWER, "accept")
    assert fake_worker.complete() == [("accept", {})]


def test_a_user_answers_what_they_may_and_is_told_who_answers_the_rest(fake_worker, wait):
    fake_worker.submit(user="ann")
    doubt, _ = fake_worker.park(reconcile(), approval())
    terminal = wait("--user", "ann")
    terminal.expect("It is for an operator.")
    terminal.reply(ANSWER, "accept")
    assert terminal.wait() == 3
    assert fake_worker.client.questions() == [doubt]


@pytest.mark.parametrize(
    ("key", "code", "hint"), [(CTRL_C, 130, "status op"), (CTRL_D, 3, "answer")]
)
def test_leaving_the_prompt_leaves_the_question_open(fake_worker, wait, key, code, hint):
    fake_worker.ask(approval())
    terminal = wait()
    terminal.expect(ANSWER)
    terminal.press(key)
    assert terminal.wait() == code
    assert f"holdover {hint}" in terminal.screen
    assert len(fake_worker.client.questions()) == 1
