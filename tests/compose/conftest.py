import shutil
import subprocess

import pytest
import yaml

from tests.compose.network import Network
from tests.support.project import ROOT
from tests.support.services import program


def compose_config(folder):
    command = [program("docker-compose", "docker-compose"), "--profile", "monitoring", "config"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def copy_of_compose(parent):
    """Without the developer's own .env."""
    ignore = shutil.ignore_patterns(".env")
    return shutil.copytree(ROOT / "compose", parent / "compose", ignore=ignore)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    made = copy_of_compose(tmp_path_factory.mktemp("checkout"))
    subprocess.run([made / "make-env.sh"], check=True)
    return made


@pytest.fixture(scope="session")
def services(folder):
    """As Compose itself reads them."""
    done = compose_config(folder)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


@pytest.fixture
def network():
    made = Network()
    yield made
    made.close()
