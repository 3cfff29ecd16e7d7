import re
import subprocess

import yaml

from tests.support.project import ROOT
from tests.support.services import program

(GROUP,) = yaml.safe_load((ROOT / "compose/alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for rule in GROUP["rules"] if "alert" in rule}


def test_every_alert_fires_when_it_should():
    cases = ROOT / "compose/alerts.test.yml"
    command = [program("promtool", "prometheus"), "test", "rules", cases]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == set(ALERTS)


def test_every_alert_leads_to_its_section_of_the_runbook():
    sections = re.findall(r"(?m)^## (Holdover\w+)", (ROOT / "docs/how-to/runbook.md").read_text())
    assert sections == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/how-to/runbook.md#{name.lower()}"
