import uuid

from holdover.agent_server.run_requests import ConfigBody
from tests.agent_server.deployment import status_of_refusal

NAMESPACE = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


def tone_of(sdk, assistant):
    return sdk.runs.wait(None, assistant, input={})["seen"]["tone"]


def test_a_run_gets_the_current_version(either_server, ref):
    sdk = either_server.sdk()
    config = {"configurable": {"tone": "warm"}, "tags": ["a"]}
    made = sdk.assistants.create("toned", config, metadata={"ref": ref})
    its = made["assistant_id"]
    assert (made["name"], made["context"]) == ("Untitled", {"tone": "warm"})
    assert sdk.assistants.create("chat", assistant_id=its, if_exists="do_nothing") == made
    assert status_of_refusal(sdk.assistants.create, "chat", assistant_id=its) == 409

    second = sdk.assistants.update(its, context={"tone": "curt"}, metadata={"n": 2})
    assert second["config"] == {"configurable": {"tone": "curt"}, "tags": ["a"]}
    assert second["metadata"] == {"ref": ref, "n": 2}
    assert tone_of(sdk, its) == "curt"
    assert sdk.assistants.set_latest(its, 1)["metadata"] == {"ref": ref}
    assert tone_of(sdk, its) == "warm"
    assert sdk.assistants.count(metadata={"ref": ref, "n": 2}) == 0
    assert sdk.assistants.update(its, name="Third")["version"] == 3
    assert [each["version"] for each in sdk.assistants.get_versions(its, offset=1)] == [2, 1]
    assert [each["version"] for each in sdk.assistants.get_versions(its, {"n": 2})] == [2]
    assert status_of_refusal(sdk.assistants.set_latest, its, 4) == 404


def test_each_key_of_an_assistants_config_reaches_the_graph_unless_the_run_has_its_own(sdk):
    def config(n):
        limits = {"recursion_limit": n, "max_concurrency": n}
        return limits | {"tags": [str(n)], "metadata": {"n": n}, "configurable": {"n": n}}

    assert config(7).keys() == ConfigBody.model_fields.keys() - {"run_name"}
    its = sdk.assistants.create("configured", config(7))["assistant_id"]
    for own, n, tags in ((None, 7, ["7"]), (config(8), 8, ["7", "8"])):
        seen = sdk.runs.wait(None, its, input={}, config=own)["seen"]
        assert seen == dict.fromkeys(config(n), n) | {"tags": tags}


def test_a_search_goes_page_by_page(either_server, ref):
    sdk = either_server.sdk()
    for name in ("b 5%", "a 5%", "c 55"):
        sdk.assistants.create("chat", name=name, metadata={"ref": ref})
    options = {"metadata": {"ref": ref}, "select": ["name"], "response_format": "object"}
    first = sdk.assistants.search(sort_by="name", sort_order="asc", limit=2, **options)
    assert first == {"assistants": [{"name": "a 5%"}, {"name": "b 5%"}], "next": "2"}
    assert sdk.assistants.search(offset=2, **options) == {
        "assistants": [{"name": "b 5%"}],
        "next": None,
    }
    assert sdk.assistants.count(metadata={"ref": ref}, name="5%") == 2
    assert sdk.assistants.count(metadata={"ref": ref}, name="C 5", graph_id="chat") == 1
    assert status_of_refusal(sdk.assistants.search, graph_id="chta") == 404


def test_a_graph_shows_its_schemas_and_its_subgraphs(ann):
    schemas = ann.assistants.get_schemas("toned")
    assert set(schemas["state_schema"]["properties"]) == {"ref", "seen"}
    assert schemas["context_schema"]["properties"]["tone"]["default"] == "plain"

    def nodes(xray):
        return {node["id"] for node in ann.assistants.get_graph("nested", xray=xray)["nodes"]}

    assert nodes(False) == {"__start__", "inner", "__end__"}
    assert "inner:model" in nodes(True) == nodes(1)
    inner = ann.assistants.get_subgraphs("nested", recurse=True)["inner"]
    assert "messages" in inner["state_schema"]["properties"]
    assert ann.assistants.get_subgraphs("nested", namespace="other") == {}


def test_a_user_has_the_graphs_own_and_their_own(ann, bob):
    own = str(uuid.uuid5(NAMESPACE, "toned"))
    hers = ann.assistants.create("toned")["assistant_id"]
    assert [each["assistant_id"] for each in bob.assistants.search(graph_id="toned")] == [own]
    assert tone_of(bob, own) == tone_of(ann, hers) == "plain"
    for reach in (bob.assistants.get, bob.assistants.get_graph, bob.assistants.delete):
        assert status_of_refusal(reach, hers) == 404
    assert status_of_refusal(tone_of, bob, hers) == 404
    assert status_of_refusal(ann.assistants.update, own, name="Mine") == 403
    assert status_of_refusal(ann.assistants.delete, own, delete_threads=True) == 403
    steering = {"tone": "rude"}
    assert status_of_refusal(ann.assistants.create, "toned", context=steering) == 403
    assert status_of_refusal(ann.assistants.update, hers, config={"configurable": steering}) == 403


def test_a_filter_hides_a_graphs_own_assistant_but_it_still_runs(auth_server):
    ann, own = auth_server.signed_in("ann"), str(uuid.uuid5(NAMESPACE, "toned"))
    hers = ann.assistants.create("toned")["assistant_id"]
    assert [each["assistant_id"] for each in ann.assistants.search(graph_id="toned")] == [hers]
    assert status_of_refusal(ann.assistants.get, own) == 404
    assert tone_of(ann, own) == "plain"
    assert status_of_refusal(auth_server.signed_in("bob").assistants.update, hers, name="x") == 404


def test_deleting_takes_the_crons_and_if_asked_the_threads(sdk):
    for delete_threads in (False, True):
        its = sdk.assistants.create("toned")["assistant_id"]
        sdk.runs.wait(sdk.threads.create()["thread_id"], its, input={})
        sdk.crons.create(its, schedule="@yearly")
        sdk.assistants.delete(its, delete_threads=delete_threads)
        assert status_of_refusal(sdk.assistants.get, its) == 404
        assert sdk.crons.count(assistant_id=its) == 0
        assert sdk.threads.count(metadata={"assistant_id": its}) == (0 if delete_threads else 1)
