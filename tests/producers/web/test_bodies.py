"""Bodies that would cost far more than their size, sent to a server whose memory is capped."""

import json
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdover import Client
from holdover.producers.web import bodies
from tests.ledger.driver import ask
from tests.producers.web.served import serving

# Each thread's stack counts with 8 MiB, and eight requests at once may start a dozen.
SPARE_MEMORY_BYTES = 500 * 2**20
# Far above what a refusal takes, and far below what it took to list every error.
PATIENCE_SECONDS = 15
JSON, FORM = "application/json", "application/x-www-form-urlencoded"
ONE_OF_TWO = {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]}
SCHEMA = {"type": "object", "properties": {"seats": ONE_OF_TWO}}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    for site in serving(tmp_path_factory.mktemp("capped")):
        _, (site.question,) = site.parked(ask(schema=SCHEMA))
        pid = site.process.popen.pid
        in_use = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
        most = in_use * 1024 + SPARE_MEMORY_BYTES
        resource.prlimit(pid, resource.RLIMIT_DATA, (most, most))
        yield site


def listing(item, count):
    return f"[{','.join([item] * count)}]"


def rows(item, count):
    return f'{{"jobs":{listing(item, count)}}}'


def keys(count):
    return "{" + ",".join(f'"k{n}":0' for n in range(count)) + "}"


def accepting(content):
    return f'{{"action":"accept","content":{content}}}'


def post(site, client, path, body, kind=JSON):
    path = path.replace("QUESTION", site.question.question_id)
    headers = {"content-type": kind}
    return client.post(path, content=body, headers=headers, timeout=PATIENCE_SECONDS)


MISNAMED, LONG = '{"id":"1","agent_name":"clerk","text":"Go"}', "x" * 10**7
BATCHES, ONE, ANSWER = "/api/batches", "/api/operations", "/api/questions/QUESTION/answer"
REFUSED = {
    "misnamed rows": (BATCHES, lambda: rows(MISNAMED, 150_000), 422, "jobs.0.agent"),
    "empty rows": (BATCHES, lambda: rows("{}", 3_500_000), 413, "objects and arrays"),
    "in UTF-16": (BATCHES, lambda: rows("[]", 10**6).encode("utf-16"), 413, "objects and arrays"),
    "rows that are numbers": (BATCHES, lambda: rows("0", 5 * 10**6), 422, "jobs[0]: A job must"),
    "unknown fields in a row": (BATCHES, lambda: rows(keys(800_000), 1), 422, "jobs.0.k0"),
    "unknown fields": (ONE, lambda: keys(800_000), 422, "k0"),
    "a long field name": (ONE, lambda: f'{{"{LONG}":0}}', 422, "xxx"),
    "a long action": (ANSWER, lambda: f'{{"action":"{LONG}"}}', 422, "Choose from"),
    "unknown fields in an answer": (ANSWER, lambda: accepting(keys(800_000)), 422, "k0"),
    "a long name in an answer": (ANSWER, lambda: accepting(f'{{"{LONG}":0}}'), 422, "no such"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_costly_body_gets_a_short_refusal(capped, case):
    path, body, status, words = REFUSED[case]
    response = post(capped, capped.api(capped.key(role="operator")), path, body())
    assert (response.status_code, words in response.json()["detail"]) == (status, True)
    assert len(response.content) < 20_000


def test_the_check_of_an_answer_is_capped_too(capped):
    body = accepting(f'{{"seats":{listing("0", 10**6)}}}')
    response = post(capped, capped.api(capped.key("ann")), ANSWER, body)
    assert (response.status_code, "takes over" in response.text) == (422, True)


@pytest.mark.parametrize(
    ("kind", "unit", "count", "status"),
    [
        (FORM, "a=&", 3 * 10**6, 413),
        (FORM, "%41", 3 * 10**6, 413),
        (FORM, "%" * 10**3, 10**3, 400),
        ("multipart/form-data; boundary=b", "--b\r\n", 10**6, 415),
    ],
    ids=["fields", "a long field", "broken escapes", "multipart"],
)
def test_a_costly_form_is_refused(capped, kind, unit, count, status):
    response = post(capped, capped.browser("ann"), "/questions/QUESTION", unit * count, kind)
    assert response.status_code == status


def test_a_stranger_may_send_little(capped):
    assert post(capped, capped.api(), "/login", "a" * 10**5, FORM).status_code == 413


def test_many_large_bodies_at_once_take_turns(capped):
    body = rows('{"a":0}', bodies.MOST_JSON_CONTAINERS - 2).encode()
    clients = [capped.api(capped.key(f"user-{n}")) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        responses = pool.map(lambda client: post(capped, client, BATCHES, body), clients)
    assert {response.status_code for response in responses} == {413}


def test_a_large_batch_and_a_prompt_full_of_brackets_are_taken(capped, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    jobs = [{"operation_id": f"row-{n}", "agent": "clerk", "prompt": "Go"} for n in range(20_000)]
    with Client(capped.url, api_key=capped.key("bo")) as client:
        assert client.submit_many(jobs).new == len(jobs)
        assert client.submit("clerk", '{"\\[' * 10**6).status == "queued"


TEXT = st.text('"\\{[]}u ')
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def containers(value):
    if isinstance(value, str):
        return 0
    return 1 + sum(map(containers, value.values() if isinstance(value, dict) else value))


@given(VALUES, st.integers(1, 20))
def test_containers_are_counted_as_a_parser_would(value, piece):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_PIECE", piece)
        assert bodies.count_containers(json.dumps(value)) == containers(value)
