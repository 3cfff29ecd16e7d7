"""Filters and times to live, with LangGraph's PostgresStore as the measure."""

import operator
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.store.postgres import PostgresStore
from sqlalchemy import func, select

from holdover.ledger.sql.tables import store_items, store_vectors
from holdover.ledger.store import filters, items
from holdover.tasks.checkpoints.serializer import SERIALIZER
from holdover.workers.maintenance.store_expiry import StoreExpiry
from tests.tasks.store.memories import ANN, index

TEXTS = ["2026-01-05", "2026-11-01", "x" * 300 + "a", "x" * 300 + "b", ""]
VALUES = [*TEXTS, 0, 1, 1.0, 2.5, 7, "7", True, False, None, [1, "a"], ["a", 1], {"a": 1, "b": 2}]
ODD_NAME = "a.b\"'$ %s é"
FILTERS = [
    *({"v": each} for each in VALUES if not isinstance(each, dict)),
    *({"v": {test: each}} for test in ("$eq", "$ne") for each in [*VALUES, {"a": 1}]),
    *({"day": {test: "2026-01-05"}} for test in ("$gt", "$gte", "$lt", "$lte")),
    *({"n": {test: each}} for test in ("$gt", "$gte", "$lt", "$lte") for each in (3, "3")),
    {"n": {"$gt": 1, "$lt": 5}, "v": {"$ne": None}},
    {ODD_NAME: 2},
    {"v": {}},
    {"absent": None},
    {"absent": {"$ne": 1}},
]


def keys(store, wanted):
    return sorted(each.key for each in store.search(ANN, filter=wanted, limit=100))


def filtered(store):
    store.put(ANN, "empty", {})
    store.put(ANN, "spelled", {"n": "4"})
    for n, value in enumerate(VALUES):
        store.put(ANN, str(n), {"v": value, "n": n % 10, "day": f"2026-01-{n:02}", ODD_NAME: n})
    with pytest.raises(ValueError, match="Unsupported operator"):
        store.search(ANN, filter={"v": {"$in": [1]}})
    return {repr(wanted): keys(store, wanted) for wanted in FILTERS}


@pytest.fixture
def theirs(postgres):
    url = postgres.new_database()
    with PostgresStore.from_conn_string(url, ttl={"omit_expired": True}) as store:
        store.setup()
        yield store


def test_filters_match_postgres_store(project, in_a_job, database_url, theirs):
    project.settings["database"] = database_url
    assert in_a_job(filtered) == filtered(theirs)


def test_filters_also_order_numbers_and_read_nested_fields_and_dates(
    project, in_a_job, database_url
):
    def use(store):
        for n in (9, 10):
            day = datetime(2026, n, 1, tzinfo=UTC)
            store.put(ANN, str(n), {"n": n, "in": {"n": n}, "day": day, "text": f"\x00{n}"})
        late = datetime(2026, 9, 2, tzinfo=UTC)
        tests = [{"n": {"$gt": 9}}, {"in": {"n": 10}}, {"day": {"$gt": late}}, {"text": "\x0010"}]
        return [keys(store, wanted) for wanted in tests]

    project.settings["database"] = database_url
    assert in_a_job(use) == [["10"]] * 4


def test_long_texts_are_ordered_to_their_end(project, in_a_job, database_url, monkeypatch):
    start = "\x00é" * 100
    texts = ["", start[:-1], start, *(start + end for end in "abcdefgh"), start[:-1] + "ü" * 9]
    tests = [(test, operand) for test in ("gt", "gte", "lt", "lte") for operand in texts[2::4]]

    def use(store):
        store.put(ANN, "number", {"in": {"text": 1}})
        for text in texts:
            store.put(ANN, text, {"in": {"text": text}})
        return [keys(store, {"in": {"text": {f"${test}": operand}}}) for test, operand in tests]

    monkeypatch.setattr(items, "ITEMS_PER_BATCH", 4)
    project.settings["database"] = database_url
    assert in_a_job(use) == [
        [text for text in texts if getattr(operator, test.replace("te", "e"))(text, operand)]
        for test, operand in tests
    ]


NUMBERS = st.integers(-(2**53), 2**53) | st.floats(-(2**53), 2**53)


@given(NUMBERS, NUMBERS)
def test_terms_sort_as_numbers_do(a, b):
    x, y = filters.terms_of({"a": a, "b": b}).values()
    assert (x < y, x == y) == (a < b, a == b)


def test_items_of_the_first_schema_open_whole_and_are_found(
    project, in_a_job, database_url, monkeypatch
):
    monkeypatch.setattr(items, "ITEMS_PER_BATCH", 2)
    project.settings.update(database=database_url, store_index=index())
    then = datetime(2026, 1, 1, tzinfo=UTC)
    values = [{"text": text, "pair": (1, then)} for text in ("trivia", "peanuts", "train")]
    for n, value in enumerate(values):
        row = {"namespace": '"memories","ann",', "key": f'"{n}"', "created_at": then}
        row |= {"value": SERIALIZER.dumps_typed(value)[1], "updated_at": then}
        insert = store_items.insert().values(row)
        project.client.backend.database.write(lambda tx, insert=insert: tx.execute(insert))
    found = in_a_job(lambda store: store.search(ANN, query="eat", filter={"pair": [1, then]}))
    assert [each.value for each in found] == [values[1], values[0], values[2]]
    assert {each.updated_at for each in found} == {then}


def expiring(store):
    for key, ttl in {"gone": -1, "later": 5, "never": None, "renewed": -1}.items():
        store.put((*ANN, key), key, {"text": "eat"}, ttl=ttl)
    store.put((*ANN, "renewed"), "renewed", {"text": "eat"})
    found = sorted(each.key for each in store.search(ANN))
    return found, store.get((*ANN, "gone"), "gone"), store.list_namespaces()


def test_expired_items_are_left_out_and_then_deleted(project, in_a_job, database_url, theirs):
    project.settings.update(database=database_url, store_index=index())
    assert in_a_job(expiring) == expiring(theirs)
    database = project.client.backend.database
    assert StoreExpiry(database, "worker").one_pass() == theirs.sweep_ttl() == 1
    count = select(func.count()).where(store_vectors.c.namespace != items.HIDDEN_NAMESPACE)
    assert database.read(lambda tx: tx.execute(count).scalar()) == 3


def test_a_read_starts_the_time_to_live_anew_unless_told_not_to(project, in_a_job, database_url):
    def ends():
        ending = select(store_items.c.expires_at)
        return project.client.backend.database.read(lambda tx: tx.execute(ending).scalar())

    def use(store):
        store.put(ANN, "key", {}, ttl=5)
        lives, moved = ends() - store.get(ANN, "key", refresh_ttl=False).updated_at, []
        for refresh in (None, False):
            for read, arguments in ((store.get, [ANN, "key"]), (store.search, [ANN])):
                before = ends()
                read(*arguments, refresh_ttl=refresh)
                moved.append(ends() > before)
        return lives.total_seconds(), moved

    project.settings["database"] = database_url
    assert in_a_job(use) == (300, [True, True, False, False])
