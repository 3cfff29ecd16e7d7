"""What can be known of compose/ without a Docker engine."""

import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import yaml

from holdover.config import load_config
from tests.compose.conftest import compose_config, copy_of_compose
from tests.support.project import ROOT
from tests.support.services import program

DOCKERFILE = ROOT / "compose/Dockerfile"


def check(*command):
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_nothing_starts_without_passwords_of_ones_own(tmp_path, folder):
    fresh = copy_of_compose(tmp_path)
    refused = compose_config(fresh)
    assert refused.returncode != 0
    assert "make-env.sh" in refused.stderr

    check(fresh / "make-env.sh")
    made = (fresh / ".env").read_text()
    both = re.findall(r"=([0-9a-f]{48})\n", made + (folder / ".env").read_text())
    assert len(set(both)) == 2 * len(re.findall("PASSWORD|KEY", made)) > 0
    assert stat.S_IMODE((fresh / ".env").stat().st_mode) == 0o600
    check(fresh / "make-env.sh")
    assert (fresh / ".env").read_text() == made
    assert ".env" in (fresh / ".gitignore").read_text().split()


def test_ports_are_on_loopback_and_what_keeps_running_is_checked(services):
    ports = [port for each in services.values() for port in each.get("ports", [])]
    # Compose 1 gives a string, and later ones a table.
    hosts = {port.split(":")[0] if isinstance(port, str) else port["host_ip"] for port in ports}
    assert hosts == {"127.0.0.1"}
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["migrate"]


def test_the_proxy_stays_when_the_demos_server_is_deleted(tmp_path, folder):
    mine = copy_of_compose(tmp_path)
    shutil.copy(folder / ".env", mine)
    file = yaml.safe_load((mine / "compose.yaml").read_text())
    services = file["services"]
    del services["research"], services["nginx"], services["worker"]["depends_on"]["nginx"]
    (mine / "compose.yaml").write_text(yaml.safe_dump(file))
    done = compose_config(mine)
    assert done.returncode == 0, done.stderr
    assert "8470" in str(yaml.safe_load(done.stdout)["services"]["proxy"]["ports"])


def test_mounted_files_exist():
    """Docker would make an empty folder in a missing one's place."""
    mounted = re.findall(r"- \./(\S+?):", (ROOT / "compose/compose.yaml").read_text())
    assert mounted
    assert [name for name in mounted if not (ROOT / "compose" / name).exists()] == []


def test_a_worker_has_time_to_hand_its_jobs_back(services):
    minutes, seconds = re.fullmatch(
        r"(?:(\d+)m)?(?:(\d+)s)?", services["worker"]["stop_grace_period"]
    ).groups(0)
    config = load_config(ROOT / "compose/project/holdover.toml")
    assert 60 * int(minutes) + int(seconds) >= config.shutdown_seconds + 10


def test_images_are_pinned_and_ours_does_not_run_as_root(services):
    images = [each["image"] for each in services.values() if "image" in each]
    images += re.findall(r"^FROM (\S+)", DOCKERFILE.read_text(), re.MULTILINE)
    assert [each for each in images if not re.search(r":v?\d+\.\d+", each)] == []
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE.read_text(), re.MULTILINE)[-1]) > 0
    check(shutil.which("hadolint", path=Path(sys.executable).parent), DOCKERFILE)


def test_all_that_the_dockerfile_copies_is_let_into_the_build():
    let_in = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    copies = re.findall(r"^COPY (?:--chown\S+ )?(\w.*) \S+$", DOCKERFILE.read_text(), re.MULTILINE)
    assert copies
    for source in " ".join(copies).split():
        assert (ROOT / source).exists()
        assert any(Path(source).is_relative_to(each) for each in let_in), source


def test_prometheus_accepts_its_config_and_finds_the_rules():
    said = check(program("promtool", "prometheus"), "check", "config", "compose/prometheus.yml")
    assert re.search(r"[1-9]\d* rules found", said)
