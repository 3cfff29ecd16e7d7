"""Searching, counting and paging the open questions."""

import pytest

from holdover import InvalidInput
from holdover.ledger.questions import inbox
from holdover.ledger.questions.inbox import Filters
from tests.ledger.driver import ask


@pytest.mark.parametrize("user", ["ann", None])
def test_pages_lead_both_ways_and_none_is_empty_while_questions_are_open(ledger, user):
    asked = ledger.park(ledger.start(user="ann"), *(ask(f"k{n}") for n in range(5)))
    ids = [each.question_id for each in asked]

    def page(after):
        return ledger.read(inbox.page, user, Filters(), after, 2)

    assert page(None) == page("q_gone") == inbox.Page(ids[:2], 5, 0, None, None)
    assert page(ids[1]) == inbox.Page(ids[2:4], 5, 2, ids[1], None)
    assert page(ids[3]) == inbox.Page(ids[4:], 5, 4, ids[3], ids[1])
    ledger.answer(asked[4])
    assert page(ids[3]) == inbox.Page(ids[2:4], 4, 2, ids[1], None)


def test_a_search_finds_what_a_card_shows_among_ones_own_questions(ledger, monkeypatch):
    refund = ask("a", "approval", tool="refund", arguments={"to": ["Zoë"], "off": "10%"})
    form = ask("b", message="Which day?", schema={"title": "unseen"})
    a, b = ledger.park(ledger.start("order-7", user="ann"), refund, form)
    (c,) = ledger.park(ledger.start("other", user="bob"), refund)
    for user, filters, expected in [
        ("ann", Filters("ZOË Refund"), [a]),
        (None, Filters("10%"), [a, c]),
        (None, Filters("order-7"), [a, b]),
        (None, Filters("%y"), []),
        (None, Filters("unseen"), []),
        (None, Filters("message"), []),
        (None, Filters(owner="bob"), [c]),
        ("ann", Filters(owner="bob"), []),
        ("ann", Filters(request_type="form", agent=b.agent), [b]),
        ("ann", Filters(agent="another"), []),
    ]:
        found = ledger.read(inbox.page, user, filters, None, 9)
        assert set(found.question_ids) == {each.question_id for each in expected}, filters
        assert found.total == len(expected)
    assert ledger.read(inbox.agents_asking, "ann") == [a.agent]
    monkeypatch.setattr(inbox, "MOST_SEARCHED", 1)
    with pytest.raises(InvalidInput, match="Add a word"):
        ledger.read(inbox.page, None, Filters("refund"), None, 9)
