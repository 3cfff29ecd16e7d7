"""A copy of `sample/`, with a real `holdover serve` and a real worker.

To add graphs, put a module in `sample/graphs/` whose list `GRAPHS` names them.
"""

import ast
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import httpx2
from langgraph_sdk import get_client, get_sync_client

from tests.support.project import Project
from tests.support.web import Web

SAMPLE = Path(__file__).parent / "sample"


def _graphs():
    found = {}
    for file in sorted(SAMPLE.glob("graphs/*.py")):
        for line in ast.parse(file.read_text()).body:
            if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "GRAPHS":
                for name in ast.literal_eval(line.value):
                    assert name not in found, f"Two of the sample's graphs are named {name}"
                    found[name] = f"./graphs/{file.name}:{name}"
    return found


class Deployment(Web):
    """`langgraph` goes over the keys of langgraph.json, and `settings` into holdover.toml."""

    def __init__(self, folder, langgraph=None, **settings):
        shutil.copytree(SAMPLE, folder, dirs_exist_ok=True)
        project = Project(folder, SimpleNamespace(url=None))
        project.settings = {"langgraph_file": "langgraph.json", **settings}
        super().__init__(project)
        self.journal = project.journal
        file = {"dependencies": ["."], "graphs": _graphs(), "env": {"JOURNAL": str(folder)}}
        (folder / "langgraph.json").write_text(json.dumps(file | (langgraph or {})))
        self._keys, self._clients = {}, []

    def start(self, worker=True, slots=16):
        self.worker = self.project.worker("worker", slots) if worker else None
        return super().start()

    def key_of(self, user=None):
        """The same each time. With no user, the operator's."""
        if user not in self._keys:
            self._keys[user] = self.key(user, "user" if user else "operator")
        return self._keys[user]

    def sdk(self, user=None):
        """The SDK's client with that user's key, or the operator's."""
        return self._kept(get_sync_client(url=self.url, api_key=self.key_of(user), timeout=60))

    def async_sdk(self, user=None):
        return get_client(url=self.url, api_key=self.key_of(user), timeout=60)

    def signed_in(self, user):
        """The SDK's client with that user's token for `sample/auth.py`, and no key."""
        headers = {"authorization": f"Bearer token-{user}"}
        return self._kept(get_sync_client(url=self.url, api_key=None, headers=headers, timeout=60))

    def http(self, user=None):
        """A plain HTTP client with that user's key, or the operator's."""
        headers = {"x-api-key": self.key_of(user)}
        options = {"trust_env": False, "timeout": 60}
        return self._kept(httpx2.Client(base_url=self.url, headers=headers, **options))

    def effects(self, ref):
        """How often the tool has paid this refund."""
        return len(self.journal.read(f"effect-{ref}"))

    def _kept(self, client):
        self._clients.append(client)
        return client

    def close(self):
        for client in self._clients:
            client.close()
        self.project.close()


def say(text):
    return {"messages": [{"type": "human", "content": text}]}


def echo(text):
    """What the model replies."""
    return f"You said: {text}. Bye."


def status_of_refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except Exception as error:
        if not hasattr(error, "response"):
            raise
        return error.response.status_code
    raise AssertionError("It was not refused")
