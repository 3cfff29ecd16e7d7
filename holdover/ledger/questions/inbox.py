"""One person's open questions: searched, counted and paged. No user means the operator."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, Select, Text, func, select, tuple_, type_coerce

from holdover.config.environment import Environment
from holdover.digest import digest
from holdover.errors import HoldoverError, InvalidInput
from holdover.ledger.open_questions import IS_OPEN
from holdover.ledger.questions import answers
from holdover.ledger.questions.asking import TO_SHOW, shown_to
from holdover.ledger.sql import bulk, listings
from holdover.ledger.sql.tables import inboxes, operations, questions
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state import leaked_secrets
from holdover.records import Question

MOST_SEARCHED = 10_000
_MOST_PREFILTERS = 10
_ORDER = ("asked_at", "number", "question_id")
# Stored JSON does not escape these characters, and every database can ignore their case.
_PLAIN = re.compile(r"[a-z0-9_.:@-]+")


@dataclass(frozen=True)
class Filters:
    """An inbox's filters. An empty one passes everything, and `owner` is the operation's user."""

    words: str = ""
    request_type: str = ""
    agent: str = ""
    owner: str = ""


@dataclass(frozen=True)
class Page:
    question_ids: Sequence[str]
    # How many pass the filters, on all pages and on those before this one.
    total: int
    skipped: int
    # The `after` of this page and of the one before. The first page has none.
    after: str | None
    earlier: str | None


@dataclass(frozen=True)
class Listed:
    question: Question
    # The same for a question and for the one that asks it anew.
    fingerprint: str
    position: tuple[datetime, int, str]


def page(tx: Transaction, user: str | None, filters: Filters, after: str | None, size: int) -> Page:
    """Return a page of questions, oldest first. A position past the end gives the last page."""
    found = _passing(tx, user, filters)
    order = (questions if user is None else inboxes).c[_ORDER]
    total, skipped, behind = _count(tx, found), 0, list[str]()
    if last := _position_of(tx, after, user):
        before = found.where(tuple_(*order) <= last)
        skipped = _count(tx, before)
        backwards = before.order_by(*(column.desc() for column in order)).limit(2 * size + 1)
        behind = list(listings.in_index_order(tx, backwards))
    if last and skipped == total:
        ids, behind = behind[:size][::-1], behind[size:]
        skipped -= len(ids)
    else:
        ahead = found.where(tuple_(*order) > last) if last else found
        ids = list(listings.in_index_order(tx, ahead.order_by(*order).limit(size)))
    return Page(ids, total, skipped, next(iter(behind), None), next(iter(behind[size:]), None))


def listed(tx: Transaction, question_ids: Sequence[str], user: str | None) -> list[Listed]:
    """Return these questions, oldest first. The caller must be allowed to see them."""
    found = TO_SHOW.where(bulk.among(tx, questions.c.question_id, question_ids))
    # A question may have been pruned since its ID was read.
    rows = [row for row in tx.execute(found.order_by(*questions.c[_ORDER])) if row.ask]
    return [
        Listed(
            question,
            digest(row.operation_id, row.ask),
            (row.asked_at, row.number, row.question_id),
        )
        for row, question in zip(rows, shown_to(tx, rows, user), strict=True)
    ]


def agents_asking(tx: Transaction, user: str | None) -> Sequence[str]:
    found = _with_operations(user).with_only_columns(operations.c.agent).distinct()
    return sorted(tx.execute(found).scalars())


def _open(user: str | None) -> Select[*tuple[Any, ...]]:
    if user is None:
        return select(questions.c.question_id).where(IS_OPEN)
    return select(inboxes.c.question_id).where(inboxes.c.user == user)


def _with_operations(user: str | None) -> Select[*tuple[Any, ...]]:
    found = _open(user) if user is None else _open(user).join_from(inboxes, questions)
    return found.join_from(questions, operations)


def _passing(tx: Transaction, user: str | None, filters: Filters) -> Select[*tuple[Any, ...]]:
    if filters == Filters():
        return _open(user)
    wanted = [
        (questions.c.request_type, filters.request_type),
        (operations.c.agent, filters.agent),
        (operations.c.user, filters.owner),
    ]
    found = _with_operations(user).where(*(column == value for column, value in wanted if value))
    if words := filters.words.lower().split():
        ids = _holding(tx, found, words, user)
        return _open(user).where(bulk.among(tx, _open(user).selected_columns[0], ids))
    return found


def _holding(
    tx: Transaction, found: Select[*tuple[Any, ...]], words: list[str], user: str | None
) -> list[str]:
    """Return the questions that contain all the words.

    SQL only narrows them down, as stored JSON also has escapes, keys and schemas.
    """
    names = [
        questions.c.question_id,
        questions.c.operation_id,
        operations.c.agent,
        func.coalesce(operations.c.user, ""),
    ]
    stored: Any = type_coerce(questions.c.ask, Text)
    for name in names:
        stored = stored.concat(name)
    for piece in _PLAIN.findall(" ".join(words))[:_MOST_PREFILTERS]:
        found = found.where(stored.icontains(piece, autoescape=True))
    if _count(tx, found.limit(MOST_SEARCHED + 1)) > MOST_SEARCHED:
        raise InvalidInput(
            f"That would search over {MOST_SEARCHED:,} questions. Add a word or a filter."
        )
    columns = questions.c.ask, leaked_secrets.LEAKY_THREAD, *names
    rows = tx.execute(found.with_only_columns(*columns)).all()
    # A user searches the redacted text, or could guess a secret letter by letter.
    hiding = {} if user is None else leaked_secrets.environments(tx, rows)
    return [row.question_id for row in rows if _holds(row, words, hiding.get(row.leaky_thread))]


def _holds(row: Row[*tuple[Any, ...]], words: list[str], hiding: Environment | None) -> bool:
    shown = [row.ask.get(part) or "" for part in ("message", "tool", "url", "arguments")]
    text = " ".join(_texts([*row[2:], *shown]))
    text = (hiding.redact(text) if hiding else text).lower()
    return all(word in text for word in words)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(each)
    else:
        yield value if isinstance(value, str) else json.dumps(value)


def _count(tx: Transaction, found: Select[*tuple[Any, ...]]) -> int:
    return int(tx.execute(select(func.count()).select_from(found.subquery())).scalar_one())


def _position_of(tx: Transaction, question_id: str | None, user: str | None) -> tuple[Any, ...]:
    """Return a question's place in the order.

    It is empty for one that is gone or someone else's, so an old link shows the first page.
    """
    if question_id is None:
        return ()
    try:
        answers.question_for(tx, question_id, user)
    except HoldoverError:
        return ()
    return tuple(tx.execute(select(*questions.c[_ORDER]).filter_by(question_id=question_id)).one())
