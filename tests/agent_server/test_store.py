import pytest

from tests.agent_server.deployment import status_of_refusal
from tests.support.processes import until

REWRITING = """
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def authenticate(authorization):
    return authorization.removeprefix("Bearer token-")

@auth.on.store
async def below_their_name(ctx, value):
    value["namespace"] = [ctx.user.identity, *(value["namespace"] or ())]
"""


def keys(found):
    return [item["key"] for item in found["items"]]


def test_the_api_and_the_graphs_have_one_store(either_server, ref):
    sdk = either_server.sdk()
    store = sdk.store
    store.put_item([ref], "from the API", {"n": 1})
    assert sdk.runs.wait(None, "remembering", input={"ref": ref})["seen"] == {"n": 1}
    assert store.get_item([ref], "from the graph")["value"] == {"text": "dogs"}

    store.put_item([ref, "deep", "er"], "other", {"n": 2})
    assert keys(store.search_items([ref], filter={"n": {"$gte": 1}}, offset=1)) == ["from the API"]
    assert store.list_namespaces([ref], max_depth=2) == {"namespaces": [[ref], [ref, "deep"]]}
    assert store.list_namespaces([ref], ["er"]) == {"namespaces": [[ref, "deep", "er"]]}
    store.delete_item([ref], "from the API")
    assert store.get_item([ref], "from the API") is None
    assert status_of_refusal(store.search_items, [ref], filter={"n": {"$near": 1}}) == 422
    assert status_of_refusal(store.put_item, [], "key", {}) == 400


def test_a_users_key_does_not_open_the_store(ann):
    assert status_of_refusal(ann.store.put_item, ["ann"], "key", {}) == 403
    assert status_of_refusal(ann.store.search_items, []) == 403


@pytest.fixture(scope="module")
def indexed(deploy, tmp_path_factory):
    (auth := tmp_path_factory.mktemp("auth") / "rewriting.py").write_text(REWRITING)
    index = {"embed": "./graphs/settings.py:embed", "dims": 3, "fields": ["text"]}
    store = {"index": index, "ttl": {"default_ttl": 0.005, "refresh_on_read": False}}
    server = deploy({"store": store, "auth": {"path": f"{auth}:auth"}}, worker=False)
    yield server
    server.close()


def test_a_query_ranks_within_the_namespace_that_a_handler_chooses(indexed):
    ann, bob = (indexed.signed_in(name).store for name in ("ann", "bob"))
    for text in ("cats", "dogs"):
        ann.put_item(["pets"], text, {"text": text}, ttl=60)
    ann.put_item(["pets"], "unindexed", {"text": "cats"}, index=False, ttl=60)
    assert keys(ann.search_items(["pets"], query="cats", limit=2)) == ["cats", "dogs"]
    assert ann.get_item(["pets"], "cats")["namespace"] == ["ann", "pets"]
    assert bob.search_items([]) == {"items": []}
    assert bob.list_namespaces() == {"namespaces": []}


def test_an_item_gets_the_projects_ttl(indexed):
    store = indexed.sdk().store
    store.put_item(["brief"], "kept", {}, ttl=60)
    store.put_item(["brief"], "gone", {})
    until(lambda: keys(store.search_items(["brief"])) == ["kept"], "the item to expire")
