import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdover.producers.terminal.hints import quoted
from holdover.producers.terminal.text import visible
from tests.cli.fake_worker import approval, form

TRICKY = "[bold]a[/nope] :smile: \x1b[2J\r\x9b\u202e"
ESCAPED = r"[bold]a[/nope] :smile: \u001b[2J\r\u009b\u202e"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (TRICKY, ESCAPED),
        ("a\nb\tc\x00", r"a\nb\tc\u0000"),
        ("\ud800\u2066\u200b\U000e0041", r"\ud800\u2066\u200b\U000e0041"),
        ("café 日本語 שלום 👩‍👧", "café 日本語 שלום 👩‍👧"),
    ],
)
def test_what_a_terminal_would_obey_or_hide_is_escaped(text, shown):
    assert visible(text) == shown


@given(st.text(st.characters()))
def test_visible_text_is_one_line_that_needs_no_more_escapes(text):
    shown = visible(text)
    assert len(shown.splitlines()) <= 1
    assert visible(shown.encode().decode()) == shown


@pytest.mark.parametrize("words", ["status op", "history op", "questions"])
def test_a_question_stays_text(run, fake_worker, words):
    fake_worker.ask(form({"properties": {TRICKY: {"description": TRICKY}}}, message=TRICKY))
    shown = run(*words.split()).out
    assert ESCAPED in shown
    assert not set(shown) & set("\x1b\r\x9b\u202e")


def test_json_keeps_every_character(run, fake_worker):
    fake_worker.ask(approval({"note": TRICKY}))
    ran = run("questions", "--json")
    assert ran.out.isascii()
    assert ran.json[0]["arguments"] == {"note": TRICKY}


def test_a_table_neither_reads_markup_nor_crops(run, fake_worker):
    operation_id = "[red]:smile:[/x]" + "y" * 200
    fake_worker.submit(operation_id + "\u202e")
    assert operation_id + r"\u202e" in run("list").out


@pytest.mark.parametrize("word", ["plain", "it's $HOME; `x`", "line\nbreak 'and' \\"])
def test_a_shell_reads_a_quoted_word_back(word):
    echoed = subprocess.check_output(["bash", "-c", f"printf %s {quoted(word)}"], text=True)
    assert echoed == word
