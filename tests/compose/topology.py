"""The compose file's services as plain processes, with the few `docker` commands that we use."""

import graphlib
import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.compose.nginx import Nginx, accepts
from tests.support.processes import Process, until
from tests.support.project import ROOT
from tests.support.services import program

_PUBLISHED = "http://127.0.0.1:8470"


@dataclass
class Container:
    service: str
    id: str = field(default_factory=lambda: secrets.token_hex(32))
    address: str = ""
    process: Process | None = None


class Topology:
    """PostgreSQL is the tests' own server, which `databases.sql` sets up."""

    def __init__(self, services, folder, network, postgres):
        self.services = {name: each for name, each in services.items() if "profiles" not in each}
        self._folder, self._network, self._postgres = folder, network, postgres
        self.containers = [
            Container(name)
            for name, each in self.services.items()
            for _ in range(int(each.get("deploy", {}).get("replicas", 1)))
            if name != "postgres"
        ]
        for each in self.containers:
            each.address = network.join(each.service)

    def of(self, service):
        return [each for each in self.containers if each.service == service]

    def url(self, service, port):
        return f"http://{self.of(service)[0].address}:{port}"

    @property
    def public_url(self):
        """Where the host's port 8470 leads."""
        (name,) = [name for name, each in self.services.items() if "8470" in str(each.get("ports"))]
        return self.url(name, 8470)

    def up(self):
        """All of a service's containers start at once, when those that it depends on are ready."""
        graph = {name: each.get("depends_on", {}) for name, each in self.services.items()}
        order = graphlib.TopologicalSorter(graph)
        order.prepare()
        while order.is_active():
            names = order.get_ready()
            if "postgres" in names:
                self._make_databases()
            starting = [each for name in names for each in self.of(name)]
            for each in starting:
                self._start(each)
            for each in starting:
                self.wait_for(each)
            order.done(*names)

    def add(self, service):
        """One more container, which may not be healthy yet."""
        self.containers.append(added := Container(service, address=self._network.join(service)))
        self._start(added)
        return added

    def remove(self, container, number=signal.SIGTERM):
        container.process.send(number)
        container.process.wait()
        self._network.leave(container.service, container.address)
        self.containers.remove(container)

    def down(self):
        for each in self.containers:
            if each.process:
                print(f"--- {each.service}\n{each.process.output[-2000:]}")
                each.process.kill()

    def docker(self, *words):
        by_id = {each.id: each for each in self.containers}
        match [word for word in words if word != "-T"]:
            case "compose", "ps", "-q", service:
                return "\n".join(each.id for each in self.of(service))
            case "compose", "exec", service, *command:
                done = self._exec(self.of(service)[0], command)
                assert done.returncode == 0, done.stderr
                return done.stdout.strip()
            case "inspect", "--format", "{{.State.Health.Status}}", container:
                return "healthy" if self._is_healthy(by_id[container]) else "starting"
            case "kill", container:
                by_id[container].process.kill()
                self._network.leave(by_id[container].service, by_id[container].address)
            case "start", container:
                by_id[container].address = self._network.join(by_id[container].service)
                self._start(by_id[container])
            case _:
                raise AssertionError(f"No stand-in for: docker {shlex.join(words)}")
        return container

    def _make_databases(self):
        script = ["-v", "ON_ERROR_STOP=1", "-f", self._folder / "databases.sql"]
        command = [self._postgres.programs / "psql", self._postgres.url(), *script]
        subprocess.run(command, env=self.services["postgres"]["environment"], check=True)

    def _start(self, container):
        command = self.services[container.service]["command"]
        words = shlex.split(command) if isinstance(command, str) else command
        if words[0] == "nginx":
            service = self.services[container.service]
            container.process = Nginx(service, container.address, self._network.resolver)
        else:
            log = self._folder / f"{container.service}-{container.address}.log"
            words = [self._local(word, container) for word in words]
            container.process = Process(words, log, **self._options(container))

    def wait_for(self, container):
        if "healthcheck" in self.services[container.service]:
            until(lambda: self._is_healthy(container), container.service)
        else:
            assert container.process.wait() == 0, container.process.output

    def _is_healthy(self, container):
        assert container.process.popen.poll() is None, container.process.output
        kind, *command = self.services[container.service]["healthcheck"]["test"]
        assert kind == "CMD"
        if command[0] == "wget":  # BusyBox's, whose options differ from those of the one here.
            command = ["python", "/opt/probe.py", command[-1]]
        # A probe for each look would take the processor from the process that it waits for.
        port = re.search(r":(\d+)/", command[-1])
        if port and not accepts(container.address, int(port[1])):
            return False
        return self._exec(container, command).returncode == 0

    def _exec(self, container, command):
        words = [self._local(word, container) for word in command]
        return subprocess.run(words, capture_output=True, text=True, **self._options(container))

    def _options(self, container):
        """Of this process's environment, a container gets nothing."""
        given = self.services[container.service].get("environment", {})
        programs = [Path(sys.executable).parent, Path(program("redis-cli", "redis-server")).parent]
        variables = {
            "PATH": os.pathsep.join(map(str, [*programs, os.defpath])),
            "PYTHONUNBUFFERED": "1",
            "HOSTNAME": container.id[:12],
            **{name: self._local(str(value), container) for name, value in given.items()},
        }
        if "PUBLIC_URL" in given:
            variables["PUBLIC_URL"] = given["PUBLIC_URL"].replace(_PUBLISHED, self.public_url)
        return {"cwd": self._folder / "project", "env": variables}

    def _local(self, text, container):
        """With the addresses and paths that things have here."""
        text = re.sub(r"\b(0\.0\.0\.0|127\.0\.0\.1)\b", container.address, text)
        text = text.replace("@postgres:5432", f"@127.0.0.1:{self._postgres.port}")
        for name in ("redis", "nginx"):
            text = re.sub(rf'(?<=[@/"]){name}(?=[:"])', self.of(name)[0].address, text)
        return text.replace("$$", "$").replace("/opt/probe.py", str(ROOT / "compose/probe.py"))
