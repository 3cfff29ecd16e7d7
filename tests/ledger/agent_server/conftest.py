import json
import uuid

import pytest

from holdover.ledger.agent_server import assistants, starting
from holdover.ledger.agent_server.new_run import RunRequest
from tests.ledger.driver import Driver


@pytest.fixture
def api(migrated_url, tmp_path):
    """The ledger of a project with the one graph `clerk`."""
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"clerk": "./clerk.py:graph"}}))
    with Driver(migrated_url, tmp_path, langgraph_file="langgraph.json") as driver:
        yield driver


def request(thread_id="chat", assistant_id=None, **fields):
    named = str(uuid.uuid4()), thread_id, assistant_id or assistants.id_of("clerk")
    return RunRequest(*named, "ann", "ann", **{"input": {"n": 1}, "makes_thread": True} | fields)


def start_run(ledger, thread_id="chat", **fields):
    """Its lease."""
    return ledger.claim(ledger.write(starting.start, request(thread_id, **fields)).run_id).lease
