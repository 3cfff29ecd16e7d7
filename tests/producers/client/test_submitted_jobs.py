import json

import pytest
from langchain_core import messages
from langgraph.graph import add_messages

from holdover import Client, Forbidden, InvalidInput, Unavailable
from holdover.ledger.connection.database import Database
from holdover.messages import with_plain_messages
from tests.support.http_stub import HttpStub
from tests.support.processes import free_port


def test_a_submit_whose_answer_is_lost_can_be_made_again(project, monkeypatch):
    write = Database.write

    def lost(*args):
        write(*args)
        raise Unavailable("The connection broke.")

    monkeypatch.setattr(Database, "write", lost)
    with pytest.raises(Unavailable) as raised:
        project.client.submit("teller", "Hi")
    monkeypatch.undo()
    assert f"operation_id={raised.value.operation_id}" in str(raised.value)
    again = project.client.submit("teller", "Hi", operation_id=raised.value.operation_id)
    assert project.client.list() == [again]


def test_over_http_the_client_makes_the_id():
    proxy = HttpStub(lambda request: (504, "", {}))
    with Client(proxy.url, api_key="key") as client, pytest.raises(Unavailable) as raised:
        client.submit("teller", "Hi")
    proxy.stop()
    sent = json.loads(proxy.requests[0].body)["operation_id"]
    assert sent.startswith("op_")
    assert sent == raised.value.operation_id


def test_the_command_names_the_id_to_use_again(project):
    project.settings["database"] = f"postgresql://nobody@127.0.0.1:{free_port()}/none"
    assert project.command("submit", "teller", "Hi").stderr.count("again with --id op_") == 1


def test_the_apis_503_has_the_id(project, web, postgres):
    project.settings["database"] = postgres.new_database()
    api = web.start().api(web.key("ann"))
    with project.client.backend.database.engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE disk_full; END $$; "
            "CREATE TRIGGER full_disk BEFORE INSERT ON holdover_operations "
            "EXECUTE FUNCTION full_disk()"
        )
    answer = api.post("/api/operations", json={"agent": "teller", "prompt": "Hi"})
    assert answer.status_code == 503
    assert answer.json()["operation_id"].startswith("op_")


def test_nobody_takes_what_a_schedule_needs(project):
    schedule = {"cron": "0 9 * * *", "agent": "teller", "prompt": "Go", "thread": "reports"}
    project.settings["schedules"] = {"report": schedule}
    job = {"agent": "teller", "prompt": "Hi", "user": "ann", "operation_id": "mine"}
    for taken in ({"operation_id": "report:2030-01-01T09:00Z"}, {"thread": "reports"}):
        with pytest.raises(Forbidden, match="belongs to a schedule"):
            project.client.submit(**job | taken)
        with pytest.raises(Forbidden, match="belongs to a schedule"):
            project.client.submit_many([job | taken])
    project.client.submit(**job | {"operation_id": "other:2030-01-01T09:00Z"})
    project.client.submit("teller", "And yesterday?", thread="reports")
    assert len(project.client.list()) == 2


def test_langchains_messages_come_back_as_they_were():
    call = {"name": "pay", "args": {"euros": 1}, "id": "c1"}
    given = [
        messages.SystemMessage("Be brief", id="1"),
        messages.HumanMessage([{"type": "text", "text": "Pay"}], name="ann", id="2"),
        messages.AIMessage("", tool_calls=[call], response_metadata={"model": "m"}, id="3"),
        messages.ToolMessage("No", tool_call_id="c1", status="error", artifact={"a": 1}, id="4"),
        messages.AIMessage("Sorry", additional_kwargs={"refusal": "yes"}, id="5"),
    ]
    stored = json.loads(json.dumps(with_plain_messages([*given, messages.RemoveMessage("0")])))
    assert add_messages([messages.HumanMessage("Old", id="0")], stored) == given


def test_an_input_may_hold_messages_but_not_itself(project):
    job = {"agent": "teller", "operation_id": "job"}
    job["input"] = {"messages": [messages.HumanMessage(project.plan())]}
    project.client.submit(**job)
    assert project.client.submit_many([job]).existing == 1
    assert project.run().status == "completed"
    job["input"]["loop"] = job["input"]
    with pytest.raises(InvalidInput):
        project.client.submit(**job)
