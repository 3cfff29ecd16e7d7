"""The deployment in compose/, as plain processes."""

import contextlib
import json
import re
import runpy
import shlex
import signal

import httpx2
import psycopg
import pytest
import yaml
from langgraph_sdk import get_sync_client

from holdover import Client
from holdover.producers.client.http_wire import refusal_in
from holdover.producers.web.bodies import LARGEST_BODY_BYTES
from tests.compose.network import Network, has_connection
from tests.compose.topology import Topology
from tests.support.docs import example
from tests.support.processes import until
from tests.support.project import ROOT

chaos = runpy.run_path(str(ROOT / "compose/chaos.py"))


PAGE = "docs/how-to/deploying.md"
REQUEST = {"messages": [{"role": "user", "content": "Compare our rivals"}]}
APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}


@pytest.fixture(scope="module")
def topology(services, folder, postgres):
    with contextlib.closing(Network()) as network:
        made = Topology(services, folder, network, postgres)
        try:
            made.up()
            yield made
        finally:
            made.down()


def typed(topology, words):
    """What each command of the guide's example prints."""
    lines = example(PAGE, words).splitlines()
    return [topology.docker(*shlex.split(line, comments=True)[1:]) for line in lines]


@pytest.fixture(scope="module")
def key(topology):
    return re.search(r"hk_\S+", *typed(topology, "keys create"))[0]


@pytest.fixture
def client(topology, key):
    with Client(topology.public_url, api_key=key) as made:
        yield made


@pytest.fixture
def sdk(topology, key):
    with get_sync_client(url=topology.public_url, api_key=key) as made:
        yield made


def publications(topology):
    address = f"{topology.url('nginx', 8080)}/publications"
    return httpx2.get(address, trust_env=False).json()


@contextlib.contextmanager
def publishing_held(postgres):
    """No job can end meanwhile."""
    with psycopg.connect(postgres.url("research")) as connection:
        connection.execute("LOCK TABLE reports")
        yield


def replica_with_the_stream(topology):
    def only():
        found = [each for each in topology.of("api") if has_connection(each.address, 8470)]
        return len(found) == 1 and found[0]

    return until(only, "one replica with an open connection")


def test_a_person_logs_in_and_answers_in_the_inbox(topology, client):
    link, job = typed(topology, "keys link")
    assert "report-1" in job
    (question,) = client.wait("report-1", timeout=60).questions
    card = f"/questions/{question.question_id}"
    options = {"base_url": topology.public_url, "trust_env": False, "follow_redirects": True}
    with httpx2.Client(**options) as browser:
        inbox = browser.get(link)
        assert inbox.url == f"{topology.public_url}/"
        assert card in inbox.text
        csrf = re.search(r'name="csrf" value="(\w+)"', browser.get(card).text)[1]
        form = {"csrf": csrf, "action": "accept"}
        answered = browser.post(card, data=form, headers={"Origin": topology.public_url})
        assert answered.url.params["answered"] == question.question_id
    assert client.wait("report-1", timeout=60).status == "completed"
    assert publications(topology)["report-1"] == 1


def test_the_sdk_streams_a_run_and_rejoins_it_when_its_replica_is_killed(topology, sdk, postgres):
    thread = sdk.threads.create()["thread_id"]
    first = list(sdk.runs.stream(thread, "analyst", input=REQUEST, stream_mode="updates"))
    (interrupt,) = first[-2].data["__interrupt__"]
    assert interrupt["value"]["action_requests"][0]["name"] == "research__publish_report"

    with publishing_held(postgres):
        stream = sdk.runs.stream(thread, "analyst", command=APPROVE, stream_mode="values")
        parts = [next(stream), next(stream)]
        assert [part.event for part in parts] == ["metadata", "values"]
        run = parts[0].data["run_id"]
        assert sdk.runs.get(thread, run)["status"] == "running"
        topology.remove(replica_with_the_stream(topology), signal.SIGKILL)
    parts += stream
    ids = [part.id for part in parts]
    assert len(set(ids)) == len(ids)
    assert parts[-1].event == "end"
    reply = parts[-2].data["messages"][-1]
    assert "Published" in json.dumps(reply["content"])
    assert sdk.runs.join(thread, run)["messages"][-1] == reply
    assert publications(topology)[first[0].data["run_id"]] == 1


def test_the_guides_sdk_example_gets_a_report_published(topology, key, capsys):
    code = example(PAGE, "langgraph_sdk").replace("http://127.0.0.1:8470", topology.public_url)
    exec(code.replace("hk_...", key), {})
    assert "Published" in capsys.readouterr().out


def test_holdovers_stream_outlasts_the_replacement_of_every_replica(topology, client):
    job = "reports/2"  # nginx must leave its %2F as it is.
    client.submit("analyst", "Compare our rivals", operation_id=job, stream=True)
    stream = client.stream(job, through_questions=True)
    parts = [next(stream)]  # The job cannot end before its approval.

    old = topology.of("api")
    for new in [topology.add("api") for _ in range(2)]:
        topology.wait_for(new)
    for each in old:
        topology.remove(each)
    (question,) = client.wait(job, timeout=60).questions
    client.answer(question.question_id, "accept")
    parts += stream
    assert [part.cursor for part in parts] == [
        part.cursor for part in client.stream(job, through_questions=True)
    ]
    assert client.status(job).status == "completed"
    assert publications(topology)[job] == 1


def test_a_body_is_taken_up_to_holdovers_limit_and_refused_in_words(topology, client, key):
    def post(size, **headers):
        body = b"{}".ljust(size)
        headers["content-type"] = "application/json"
        address = f"{topology.public_url}/threads"
        return httpx2.post(address, content=body, headers=headers, trust_env=False, timeout=30)

    assert post(LARGEST_BODY_BYTES, **{"x-api-key": key}).status_code == 200
    assert post(LARGEST_BODY_BYTES).status_code == 401
    refused = post(LARGEST_BODY_BYTES + 1, **{"x-api-key": key})
    assert refused.status_code == 413
    assert f"over {LARGEST_BODY_BYTES / 2**20} MiB" in str(refusal_in(refused))


def test_each_service_lets_in_only_its_own_people(topology, postgres):
    with httpx2.Client(trust_env=False, follow_redirects=True) as browser:
        assert browser.post(f"{topology.public_url}/threads", json={}).status_code == 401
        assert "holdover_ready" not in browser.get(f"{topology.public_url}/metrics").text

        flower = topology.url("flower", 5555)
        login = topology.services["flower"]["environment"]["FLOWER_BASIC_AUTH"].split(":")
        assert browser.get(flower).status_code == 401
        assert browser.get(flower, auth=tuple(login)).status_code == 200

        page = f"{topology.url('nginx', 8080)}/publications"
        assert browser.get(page, headers={"Host": "other.example"}).status_code == 421

    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        psycopg.connect(postgres.url("holdover"), user="research")


def test_prometheus_finds_metrics_on_every_replica(topology):
    for job in yaml.safe_load((ROOT / "compose/prometheus.yml").read_text())["scrape_configs"]:
        (found,) = job["dns_sd_configs"]
        addresses = [each.address for each in topology.of(*found["names"])]
        assert addresses
        for address in addresses:
            metrics = httpx2.get(f"http://{address}:{found['port']}/metrics", trust_env=False)
            assert "holdover_ready 1" in metrics.text


def test_jobs_survive_the_kill_script(topology, capsys):
    assert chaos["trial"](topology.docker, topology.public_url, at_once=4) == 0
    said = capsys.readouterr().out
    assert re.findall(r"Killed (\w+)", said) == ["worker", "replica", "worker"]
    assert "Jobs lost: 0. Published twice, by the server's own count: 0." in said
    print(said)


@pytest.mark.parametrize(
    ("status", "publications", "takeovers", "words"),
    [
        ("completed", 2, 1, "own count: 1."),
        ("completed", 0, 1, "Jobs lost: 1."),
        ("running", 1, 1, "Jobs lost: 1."),
        ("completed", 1, 0, "proves nothing"),
    ],
)
def test_the_kill_script_fails_a_wrong_run(capsys, status, publications, takeovers, words):
    assert chaos["report"]({"job": status}, {"job": publications}, takeovers) == 1
    assert words in capsys.readouterr().out
