"""Private PostgreSQL and Redis servers."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from tests.support.processes import Process, free_port, until


def program(name, package):
    """The path of a program. Without it the test is skipped, with the way to install it."""
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = shutil.which(name) or next(reversed(debian), None)
    if found is None:
        pytest.skip(f"{name} is not installed. Install it: sudo apt-get install {package}")
    return found


def programs_with_pgvector():
    """The folder of a PostgreSQL that has pgvector, which Debian 12 does not package."""
    named = os.environ.get("PGVECTOR_BIN")
    programs = Path(named) if named else Path(program("initdb", "postgresql")).resolve().parent
    shared = subprocess.check_output([programs / "pg_config", "--sharedir"], text=True).strip()
    if not Path(shared, "extension", "vector.control").exists():
        pytest.skip("pgvector is not installed. Set PGVECTOR_BIN to a PostgreSQL's bin that has it")
    return programs


class Postgres:
    def __init__(self, *settings, programs=None):
        self.settings = [f"--{setting}" for setting in settings]
        self.programs = programs or Path(program("initdb", "postgresql")).resolve().parent
        self.port = free_port()
        # Not under pytest's folder, which is closed to PostgreSQL's user when root runs the tests.
        self.folder = Path(tempfile.mkdtemp(prefix="holdover-postgres-"))
        self.options = {"cwd": self.folder, "user": "nobody" if os.geteuid() == 0 else None}
        if self.options["user"]:
            shutil.chown(self.folder, self.options["user"])
        initdb = [self.programs / "initdb", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-sync"], check=True, capture_output=True, **self.options)
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port]
        command += ["-k", "", *self.settings]
        self.process = Process(command, self.folder / "log", **self.options)
        until(self._is_ready, "PostgreSQL")

    def crash(self):
        self.process.send(signal.SIGQUIT)
        self.process.wait()

    def remove(self):
        self.crash()
        shutil.rmtree(self.folder)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _is_ready(self):
        assert self.process.popen.poll() is None, self.process.output
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis:
    """It keeps nothing on disk, so a restart empties it."""

    def __init__(self, folder):
        self.program = program("redis-server", "redis-server")
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [self.program, "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.process = Process(command, self.folder / "redis.log", cwd=self.folder)
        self.process.wait_for_port(self.port)

    def kill(self):
        self.process.kill()
