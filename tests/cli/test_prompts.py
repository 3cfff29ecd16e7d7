import pytest

from holdover.ledger.questions import asking
from holdover.ledger.sql import tables
from tests.cli.stage import approval, form, reconcile

ANSWER = "Answer ["
CTRL_C, CTRL_D = "\x03", "\x04"


@pytest.fixture
def wait(on_terminal):
    return lambda *words: on_terminal("submit", "clerk", "hello", "--id", "op", "--wait", *words)


def test_a_form_is_put_field_by_field_and_only_a_bad_field_again(stage, wait):
    terminal = wait()
    terminal.expect("submitted")
    stage.park(form())
    terminal.expect("attempt 1, on w1")
    terminal.reply(ANSWER, "accept")
    terminal.reply("  date: ", "")
    terminal.reply("  date: ", "tomorrow")
    terminal.reply("  seats [", "two")
    terminal.expect("not a whole number")
    terminal.reply("  seats [", "2")
    terminal.reply("  code [", "")
    terminal.expect("Mend the answer")
    terminal.reply("  date: ", "2027-01-03")
    assert stage.complete() == [("accept", {"date": "2027-01-03", "seats": 2})]
    assert terminal.wait() == 0
    assert "All done." in terminal.screen


def test_neither_enter_nor_typing_ahead_approves(stage, wait):
    terminal = wait()
    terminal.reply("submitted", "accept")
    terminal.expect("accept")
    stage.park(approval())
    terminal.reply(ANSWER, "")
    terminal.reply(ANSWER, "decline")
    terminal.reply("  reason [", "too dear")
    assert stage.complete() == [("decline", {"reason": "too dear"})]


def test_enter_takes_a_default_unless_that_is_a_yes(stage, wait):
    fields = {
        "seats": {"type": "integer", "default": 1},
        "agree": {"type": "boolean", "default": True},
    }
    stage.ask(form({"properties": fields}))
    terminal = wait()
    terminal.reply(ANSWER, "accept")
    terminal.reply("  seats [1]: ", "")
    terminal.reply("  agree: ", "")
    terminal.reply("  agree: ", "no")
    assert stage.complete() == [("accept", {"seats": 1, "agree": False})]


def test_edited_arguments_are_shown_before_they_run(stage, wait):
    stage.ask(approval())
    terminal = wait()
    terminal.reply(ANSWER, "edit")
    terminal.reply("  cents [", "5")
    terminal.expect('{"cents": 5}')
    terminal.reply("Run it", "")
    terminal.reply("Run it", "yes")
    assert stage.complete() == [("accept", {"cents": 5})]


def test_a_question_that_is_answered_elsewhere_ends_its_prompt(stage, wait):
    question_id = stage.ask(approval())
    terminal = wait()
    terminal.expect(ANSWER)
    stage.client.answer(question_id, "decline")
    terminal.expect("answered elsewhere")
    stage.fail()
    assert terminal.wait() == 4


def test_a_question_that_expires_is_put_anew(stage, wait):
    def expire(tx):
        tx.execute(tables.questions.update().values(expires_at=tx.now))
        asking.expire_due(tx, tx.operation("op"))

    stage.ask(approval())
    terminal = wait()
    terminal.expect(ANSWER)
    stage.database.write(expire)
    terminal.expect(stage.client.questions()[0].question_id)
    terminal.reply(ANSWER, "accept")
    assert stage.complete() == [("accept", {})]


def test_a_user_answers_what_they_may_and_is_told_who_answers_the_rest(stage, wait):
    stage.submit(user="ann")
    doubt, _ = stage.park(reconcile(), approval())
    terminal = wait("--user", "ann")
    terminal.expect("It is for an operator.")
    terminal.reply(ANSWER, "accept")
    assert terminal.wait() == 3
    assert stage.client.questions() == [doubt]


@pytest.mark.parametrize(
    ("key", "code", "hint"), [(CTRL_C, 130, "status op"), (CTRL_D, 3, "answer")]
)
def test_leaving_the_prompt_leaves_the_question_open(stage, wait, key, code, hint):
    stage.ask(approval())
    terminal = wait()
    terminal.expect(ANSWER)
    terminal.press(key)
    assert terminal.wait() == code
    assert f"holdover {hint}" in terminal.screen
    assert len(stage.client.questions()) == 1
