"""The deployment in compose/, as plain processes."""

import re
import runpy
import shlex

import httpx2
import psycopg
import pytest
import yaml

from tests.compose.topology import Topology
from tests.support.docs import example
from tests.support.project import ROOT

chaos = runpy.run_path(str(ROOT / "compose/chaos.py"))


@pytest.fixture
def topology(services, folder, network, postgres):
    made = Topology(services, folder, network, postgres)
    yield made
    made.down()


def test_the_deployment_serves_its_people_and_survives_the_kills(topology, postgres, capsys):
    topology.up()

    link, job = (
        topology.docker(*shlex.split(line, comments=True)[1:])
        for line in example("docs/how-to/deploying.md", "keys link").splitlines()
    )
    with httpx2.Client(trust_env=False, follow_redirects=True) as browser:
        assert browser.get(link).url == f"{topology.url('api', 8470)}/"
        assert "report-1" in job
        assert "report-1" in browser.get(f"{topology.url('api', 8470)}/operations").text

        flower = topology.url("flower", 5555)
        login = topology.services["flower"]["environment"]["FLOWER_BASIC_AUTH"].split(":")
        assert browser.get(flower).status_code == 401
        assert browser.get(flower, auth=tuple(login)).status_code == 200

        for job in yaml.safe_load((ROOT / "compose/prometheus.yml").read_text())["scrape_configs"]:
            (found,) = job["dns_sd_configs"]
            metrics = browser.get(f"{topology.url(*found['names'], found['port'])}/metrics")
            assert "holdover_" in metrics.text

        page = f"{topology.url('nginx', 8080)}/publications"
        assert browser.get(page, headers={"Host": "other.example"}).status_code == 421

    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        psycopg.connect(postgres.url("holdover"), user="research")

    assert chaos["trial"](topology.docker, topology.url("api", 8470), at_once=4) == 0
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
