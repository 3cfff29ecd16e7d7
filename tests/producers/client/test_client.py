import asyncio
import json
import subprocess
import sys
from functools import reduce

import pytest

from holdover import AsyncClient, Client, ConfigError, Conflict, InvalidInput, NotFound
from holdover.config import parse_config
from holdover.input_checks import parse_json
from holdover.ledger.connection import schema
from holdover.ledger.execution import attempts
from holdover.records import to_json
from tests.ledger.driver import DONE, Driver, ask, at_once

AGENTS = {"agents": {"clerk": {"model": "openai:gpt-5"}}}
SEATS = {"type": "object", "properties": {"seats": {"type": "integer", "maximum": 8}}}
MIB = 2**20


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


@pytest.fixture
def ledger(database_url, tmp_path):
    """Stands in for the workers."""
    with Driver(database_url, tmp_path) as driver:
        schema.migrate(driver.database)
        yield driver


@pytest.fixture
def client(ledger, tmp_path):
    with Client(parse_config(AGENTS | {"database": ledger.url}, tmp_path / "h.toml")) as client:
        yield client


@pytest.fixture
def embedded(tmp_path):
    """A client with nothing installed, for what does not depend on the database."""
    with Client(parse_config(AGENTS, tmp_path / "holdover.toml")) as client:
        yield client


def test_a_job_is_submitted_asked_about_answered_and_completed(client, ledger):
    submitted = client.submit("clerk", "Book", operation_id="op", user="ann")
    assert client.submit("clerk", "Book", operation_id="op", user="ann") == submitted
    claim = ledger.claim()
    assert claim.input == {"messages": [{"role": "user", "content": "Book"}]}
    ledger.park(claim.lease, ask(schema=SEATS))
    (question,) = client.wait("op").questions
    client.answer(question.question_id, "accept", {"seats": 2}, user="ann")
    ledger.write(attempts.complete, ledger.claim().lease, DONE)
    assert client.wait("op").result == DONE
    assert client.submit("clerk", "Book", operation_id="op", user="ann").result == DONE


def test_a_refused_answer_leaves_the_question_open(client, ledger):
    (question,) = ledger.park(ledger.start(user="ann"), ask(schema=SEATS))
    with pytest.raises(InvalidInput, match="seats"):
        client.answer(question.question_id, "accept", {"seats": 99}, user="ann")
    with pytest.raises(NotFound):
        client.answer(question.question_id, "accept", {"seats": 99}, user="bob")
    assert client.questions(user="ann") == [question]
    client.answer(question.question_id, "decline")
    with pytest.raises(Conflict):
        client.answer(question.question_id, "accept")


def test_a_failed_job_is_retried_and_cancelled(client, ledger):
    ledger.write(attempts.fail, ledger.start(user="ann"), "No key.")
    assert client.wait("op").error.message == "No key."
    assert client.retry("op", user="ann").status == "queued"
    assert client.cancel("op", user="ann").status == "cancelled"
    assert [each.operation_id for each in client.list(status="cancelled")] == ["op"]
    assert client.history("op", after=2**70) == []


def test_the_json_form_has_the_documented_keys(client, ledger):
    ledger.park(ledger.start())
    shown = json.loads(json.dumps(to_json(client.status("op"))))
    expected = {"status": "waiting_for_input", "worker": None, "result": None, "error": None}
    assert expected.items() <= shown.items()
    (question,) = shown["questions"]
    expected = {"operation_id": "op", "request_type": "form", "url": None, "checkpoint_id": "cp"}
    assert expected.items() <= question.items()
    assert question.keys() >= {"question_id", "message", "schema", "arguments"}
    assert question["expires_at"].endswith("Z")


def test_jobs_without_an_id_are_separate_operations(embedded):
    assert len({embedded.submit("clerk", "Book").operation_id for _ in range(2)}) == 2


def test_unknown_names_are_refused_with_a_next_step(embedded):
    with pytest.raises(NotFound, match="Did you mean 'clerk'"):
        embedded.submit("clark", "Book")
    for method in (embedded.status, embedded.wait, embedded.history, embedded.cancel):
        with pytest.raises(NotFound, match="holdover list"):
            method("ghost")
    with pytest.raises(NotFound, match="holdover questions"):
        embedded.answer("q_ghost", "accept")
    with pytest.raises(InvalidInput, match="'completed'"):
        embedded.list(status="complete")


def test_waiting_gives_up_after_its_timeout(embedded):
    with pytest.raises(TimeoutError, match="'op'"):
        embedded.wait(embedded.submit("clerk", "Book", operation_id="op").operation_id, timeout=0)


def test_an_id_is_any_printable_text_up_to_255_characters(embedded):
    name = "report:2026/09 é\U0001f600".ljust(255, "x")
    assert embedded.submit("clerk", "Book", operation_id=name).operation_id == name


@pytest.mark.parametrize("name", ["x" * 256, "", " ", "a\nb", "a\x00", "\x1b[0m", "\udc80", 7])
def test_other_names_are_refused(embedded, name):
    for field in ("operation_id", "user", "thread"):
        with pytest.raises(InvalidInput):
            embedded.submit("clerk", "Book", **{field: name})
    with pytest.raises(InvalidInput):
        embedded.status(name)


def test_a_prompt_of_ten_mib_is_accepted(client, ledger):
    prompt = '"line"\n'.ljust(10 * MIB, "x")
    client.submit("clerk", prompt, operation_id="op")
    assert ledger.claim().input["messages"][0]["content"] == prompt


def test_input_over_ten_mib_is_refused_by_its_bytes(embedded):
    with pytest.raises(InvalidInput, match="10 MiB"):
        embedded.submit("clerk", "x" * (10 * MIB + 1))
    with pytest.raises(InvalidInput, match="10 MiB"):
        embedded.submit("clerk", input={"text": "é" * (5 * MIB)})
    assert embedded.list() == []


def test_input_may_be_nested_a_hundred_deep(embedded):
    assert embedded.submit("clerk", input=nested(100)).status == "queued"
    assert parse_json("input", json.dumps(nested(100))) == nested(100)


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deeper_input_is_refused(embedded, depth):
    with pytest.raises(InvalidInput, match="deeper than 100"):
        embedded.submit("clerk", input=nested(depth))
    with pytest.raises(InvalidInput, match="deeper than 100"):
        parse_json("input", "[" * depth + "]" * depth)


@pytest.mark.parametrize(
    "job",
    [
        {},
        {"prompt": "Book", "input": {}},
        {"prompt": " "},
        {"prompt": b"Book"},
        {"input": ["Book"]},
        {"input": {"a": {1, 2}}},
        {"input": {"a": float("nan")}},
        {"input": {"a": 10**5000}},
        {"input": {"a": [{1: "one", "1": "another"}]}},
    ],
    ids=range(9),
)
def test_a_malformed_job_is_refused(embedded, job):
    with pytest.raises(InvalidInput):
        embedded.submit("clerk", **job)


@pytest.mark.parametrize("broker", ["kafka://127.0.0.1", "redis://127.0.0.1:port", "${NOT_SET}"])
def test_a_bad_broker_setting_refuses_a_submit_before_it_is_stored_but_not_a_look(tmp_path, broker):
    with Client(parse_config(AGENTS | {"broker": broker}, tmp_path / "holdover.toml")) as client:
        with pytest.raises(ConfigError, match="broker"):
            client.submit("clerk", "Book")
        assert client.list() == []


def test_threads_share_a_client_from_its_first_use(embedded):
    submitted = at_once(*[lambda: embedded.submit("clerk", "Book", operation_id="op")] * 8)
    assert submitted == [embedded.status("op")] * 8


@pytest.mark.anyio
async def test_the_async_client_waits_without_blocking_the_loop(embedded):
    async with AsyncClient(embedded.config) as client:
        await client.submit("clerk", "Book", operation_id="op")
        waited, _ = await asyncio.gather(client.wait("op"), client.cancel("op"))
    assert waited.status == "cancelled"


def test_the_async_client_has_every_method():
    methods = {name for name, value in vars(Client).items() if callable(value) and name[0] != "_"}
    assert methods <= vars(AsyncClient).keys()


def test_a_producer_imports_neither_langchain_nor_mcp(tmp_path):
    (tmp_path / "holdover.toml").write_text('[agents.clerk]\nmodel = "openai:gpt-5"')
    script = "import holdover, sys; holdover.Client().submit('clerk', 'Book'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert [name for name in loaded.split() if name.startswith(("lang", "mcp", "fastmcp"))] == []
