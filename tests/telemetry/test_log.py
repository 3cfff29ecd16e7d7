import json
import subprocess
import sys

_LOGGING = """
log.info("started", jobs=2)
log.bind(worker="w").warning("holding %d writes", 3, cause="100% full")
log.warning("The broker is unreachable (%s).", "refused")
"""


def printed(code):
    code = f"from holdover.telemetry.log import log\n{code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_as_a_library_it_configures_nothing_and_prints_only_warnings():
    code = """
import logging
log.info("started")
log.warning("The broker is unreachable (%s).", "refused")
print(logging.root.handlers, logging.getLogger("holdover").handlers)
"""
    done = printed(code)
    assert (done.stdout, done.stderr) == ("[] []\n", "The broker is unreachable (refused).\n")


def test_fields_and_arguments_reach_the_json_line(tmp_path):
    code = f"""
from pathlib import Path
from holdover.config import parse_config
from holdover.telemetry.log_format import configure_logs
path = Path({str(tmp_path / "holdover.toml")!r})
configure_logs(parse_config({{"monitoring": {{"log_format": "json"}}}}, path))
{_LOGGING}"""
    lines = [json.loads(line) for line in printed(code).stderr.splitlines()]
    for line in lines:
        del line["timestamp"]
        assert line.pop("logger") == "holdover"
    assert lines == [
        {"level": "info", "event": "started", "jobs": 2},
        {"level": "warning", "event": "holding 3 writes", "worker": "w", "cause": "100% full"},
        {"level": "warning", "event": "The broker is unreachable (refused)."},
    ]
