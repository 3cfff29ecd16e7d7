"""Private RabbitMQ, PgBouncer, and Redis over TLS."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from redis import Redis

from tests.support.certificates import make_certificate
from tests.support.processes import Process, free_port, until
from tests.support.services import program

PASSWORD = "correct-horse"


class RabbitMQ:
    """Debian's, or the one whose scripts are in $RABBITMQ_SBIN."""

    def __init__(self, folder):
        # The scripts on Debian's PATH are wrappers that switch to the system's own node.
        self.scripts = Path(os.environ.get("RABBITMQ_SBIN", "/usr/lib/rabbitmq/bin"))
        if not self.scripts.is_dir():
            pytest.skip(
                "RabbitMQ is not installed. Install it: sudo apt-get install rabbitmq-server"
            )
        self.folder, self.port, self.tls_port = folder, free_port(), free_port()
        self.url = f"amqp://ann:{PASSWORD}@127.0.0.1:{self.port}"
        self.tls_url = f"amqps://ann:{PASSWORD}@localhost:{self.tls_port}"
        self.certificate, key = make_certificate(folder, "localhost")
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
            "ssl_options.certfile": self.certificate,
            "ssl_options.keyfile": key,
            "default_user": "ann",
            "default_pass": PASSWORD,
            "consumer_timeout": 2000,
        }
        (folder / "rabbitmq.conf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
        (folder / "plugins").write_text("[].")
        epmd_port = free_port()
        self.environment = os.environ | {
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(epmd_port),
            # One scheduler that does not spin, as the tests need the processors.
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1} +S 1 +sbwt none",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "none.config"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-rabbit channel_tick_interval 200",
        }
        # Erlang would start one as a daemon, which would outlive the tests.
        self.epmd = self._spawn(program("epmd", "rabbitmq-server"), "epmd.log")
        self.epmd.wait_for_port(epmd_port)
        self.process = None

    def _spawn(self, command, log):
        return Process([command], self.folder / log, env=self.environment, cwd=self.folder)

    def start(self):
        self.process = self._spawn(self.scripts / "rabbitmq-server", "rabbitmq.log")
        self.process.wait_for_port(self.port)
        self.process.wait_for_port(self.tls_port)

    def control(self, *words):
        command = [self.scripts / "rabbitmqctl", *words]
        subprocess.run(command, env=self.environment, cwd=self.folder, check=True)

    def kill(self):
        self.process.kill()

    def remove(self):
        for process in filter(None, [self.process, self.epmd]):
            process.kill()


class TlsRedis:
    """A Redis or a Sentinel that speaks only TLS, and wants a password."""

    def __init__(self, folder, certificate, *lines, password=PASSWORD, sentinel=False):
        self.port = free_port()
        ca, key = certificate
        file = folder / f"redis-{self.port}.conf"
        own = [
            *("bind 127.0.0.1", "port 0", f"tls-port {self.port}", "tls-auth-clients no"),
            *(f"tls-cert-file {ca}", f"tls-key-file {key}", f"tls-ca-cert-file {ca}"),
            *("tls-replication yes", f"requirepass {password}"),
        ]
        if not sentinel:
            own += ['save ""', f"masterauth {password}", "repl-diskless-sync-delay 0"]
        file.write_text("\n".join([*own, *lines]))
        command = [program("redis-server", "redis-server"), file, *["--sentinel"] * sentinel]
        self.process = Process(command, file.with_suffix(".log"), cwd=folder)
        self.client = Redis("127.0.0.1", self.port, password=password, ssl=True, ssl_ca_certs=ca)
        self.process.wait_for_port(self.port)

    def kill(self):
        self.client.close()
        self.process.kill()


class PgBouncer:
    """In transaction mode. Its few connections take turns, so that no client keeps one."""

    POOL_SIZE = 3

    def __init__(self, postgres):
        path = shutil.which("pgbouncer", path="/usr/sbin") or program("pgbouncer", "pgbouncer")
        self.postgres, self.port = postgres, free_port()
        # Like PostgreSQL, it refuses to run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="holdover-pgbouncer-"))
        self.folder.chmod(0o755)
        (self.folder / "users").write_text('"postgres" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            f"default_pool_size = {self.POOL_SIZE}\nserver_round_robin = 1\n"
        )
        options = postgres.options | {"cwd": self.folder}
        self.process = Process([path, "pgbouncer.ini"], self.folder / "log", **options)
        until(lambda: "process up" in self.process.output, "PgBouncer")

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")

    def remove(self):
        self.process.kill()
        shutil.rmtree(self.folder)
