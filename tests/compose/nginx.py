"""nginx on the files in compose/nginx, without root, as in its container."""

import os
import re
import shutil
import socket
import tempfile
from pathlib import Path

from tests.support.processes import Process, until
from tests.support.project import ROOT
from tests.support.services import program


def accepts(address, port):
    with socket.socket() as connection:
        return connection.connect_ex((address, port)) == 0


class Nginx(Process):
    def __init__(self, service, address, resolver):
        # Not under pytest's folder, which is closed to others when root runs the tests.
        self.folder = Path(tempfile.mkdtemp(prefix="holdover-nginx-"))
        for file in (ROOT / "compose/nginx").iterdir():
            text = file.read_text().replace("/tmp/", f"{self.folder}/").replace("0.0.0.0", address)
            (self.folder / file.name).write_text(text.replace("127.0.0.11", resolver))
        (log := self.folder / "log").touch()
        if user := "nobody" if os.geteuid() == 0 else None:
            shutil.chown(self.folder, user)
            shutil.chown(log, user)
        words = [word.replace("/config", str(self.folder)) for word in service["command"][1:]]
        # Debian puts it where only root's PATH leads.
        nginx = shutil.which("nginx", path="/usr/sbin") or program("nginx", "nginx")
        super().__init__([nginx, *words], log, user=user)
        port = int(re.search(r":(\d+)/", service["healthcheck"]["test"][-1])[1])
        until(lambda: self.popen.poll() is not None or accepts(address, port), "nginx")
        assert self.popen.poll() is None, self.output

    def kill(self):
        super().kill()
        shutil.rmtree(self.folder)
