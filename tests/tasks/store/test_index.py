import random

import httpx2
import pytest
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore

from holdover.config.store import StoreIndexConfig
from holdover.errors import ConfigError
from holdover.ledger.store import items, probes, vectors
from holdover.tasks.agents.store import check_store
from holdover.tasks.store import ranking
from holdover.tasks.store.index import load_index
from tests.tasks.graphs.shapes import chain, output
from tests.tasks.store import memories
from tests.tasks.store.memories import ANN, embed, index, recall, remember


def rank(store):
    for key, value, indexed in [
        ("meal", {"text": "eat dinner", "n": 1}, None),
        ("mixed", {"text": "eat on the train, travel", "n": 2}, None),
        ("trip", {"text": "travel to eat trivia, trivia, trivia", "n": 3}, None),
        ("tags", {"text": "eat", "tags": ["train", "eat eat trivia"], "n": 4}, ["tags[*]"]),
        ("no topic", {"text": "hello", "n": 5}, None),
        ("hidden", {"text": "eat", "n": 6}, False),
    ]:
        store.put((*ANN, key[0]), key, value, indexed)
    store.put(("other",), "meal", {"text": "eat"})
    options = [{}, {"limit": 2, "offset": 1}, {"filter": {"n": {"$gt": 1}}, "limit": 2}]
    return [
        [(each.key, each.score and round(each.score, 5)) for each in found]
        for found in (store.search(ANN, query="eat", **each) for each in options)
    ]


def test_it_ranks_as_langgraphs_own_store(project, in_a_job, each_database, request, monkeypatch):
    monkeypatch.setattr(vectors, "_NUMBERS_PER_PAGE", 2 * 256)
    if "pgvector" in request.node.name:
        monkeypatch.delattr(ranking, "nearest")
    project.settings["store_index"] = index()
    assert in_a_job(rank) == rank(InMemoryStore(index=index(embed=embed)))


def test_items_from_before_the_index_or_from_another_are_embedded_once(
    project, in_a_job, each_database, monkeypatch
):
    monkeypatch.setattr(items, "ITEMS_PER_BATCH", 5)
    in_a_job(remember)
    for function, texts in [(embed, 13), (embed, 1), (memories.embed_backwards, 13), (embed, 1)]:
        project.agent["store_index"] = index(function)
        memories.embedded.clear()
        assert in_a_job(recall) == "allergy"
        assert len(memories.embedded) == texts

    del project.agent["store_index"]
    in_a_job(lambda store: store.put(ANN, "allergy", {"text": "trivia"}))
    in_a_job(lambda store: store.put(ANN, "trivia-3", {"text": "no dinner"}))
    project.agent["store_index"] = index()
    assert in_a_job(recall) == "trivia-3"


def test_a_new_model_inside_the_same_function_is_noticed_and_noise_is_not(in_a_job, each_database):
    chance = random.Random(1)

    def store_with(model):
        def noisy(texts):
            return [[n + chance.uniform(0, 0.005) for n in vector] for vector in model(texts)]

        return InMemoryStore(index=index(embed=noisy))

    in_a_job(remember, store_with(embed))
    for model, texts in [(embed, 1), (memories.embed_backwards, 13), (embed, 1)]:
        memories.embedded.clear()
        found = in_a_job(lambda store: (recall(store), store.list_namespaces()), store_with(model))
        assert (found, len(memories.embedded)) == (("allergy", [ANN]), texts)
    assert len(in_a_job(lambda store: store.search((), limit=100))) == 12


def embed_at_random(texts):
    return [[random.gauss(0, 1) for _ in range(64)] for _ in embed(texts)]


def embed_known_texts(texts):
    if probes.TEXT in texts:
        raise KeyError(probes.TEXT)
    return embed(texts)


@pytest.mark.parametrize("fake", [embed_at_random, embed_known_texts])
def test_a_fake_that_cannot_be_probed_keeps_its_vectors(in_a_job, fake):
    in_a_job(remember, InMemoryStore(index=index(embed=fake)))
    memories.embedded.clear()
    in_a_job(recall, InMemoryStore(index=index(embed=fake)))
    assert memories.embedded == ["what can I eat?"]


meanwhile = []


def embed_slowly(texts):
    if len(texts) > 2 and meanwhile:
        meanwhile.pop()()
    return embed(texts)


def test_an_item_that_changes_while_it_is_embedded_keeps_no_old_vector(
    project, in_a_job, each_database
):
    def race(store):
        def change():
            store.put(ANN, "allergy", {"text": "eat"}, index=False)
            store.delete(ANN, "trivia-0")

        meanwhile.append(change)
        found = store.search(ANN, query="eat", limit=20)
        return len(found), found[-1].key, found[-1].score

    in_a_job(remember)
    project.agent["store_index"] = index(embed_slowly)
    assert in_a_job(race) == (11, "allergy", None)


def test_a_query_with_no_index_leaves_nothing_out_in_silence(project, in_a_job):
    in_a_job(remember)
    assert len(in_a_job(lambda store: store.search(ANN, query="eat", limit=12))) == 12
    assert "store_index" in in_a_job(recall, fails=True)
    project.agent["store_index"] = False
    assert in_a_job(recall) == "trivia-10"


def test_an_async_function_embeds_for_either_way_of_calling(project, deploy, start):
    async def node(state):
        remember(store := get_store())
        return {"log": [recall(store), (await store.asearch(ANN, query="eat"))[0].key]}

    deploy(chain(node), store_index=index(memories.embed_async))
    start()
    assert output(project) == {"log": ["allergy", "allergy"]}


errors = []


def embed_or_fail(texts):
    if errors:
        raise errors.pop()
    return embed(texts)


def test_an_outage_of_the_embedding_model_backs_the_job_off(project, in_a_job):
    project.agent["store_index"] = index(embed_or_fail)
    errors.append(httpx2.ConnectError("refused"))
    in_a_job(remember)
    assert project.client.status("job-0").attempts == 2
    errors.append(KeyError("broken"))
    assert "broken" in in_a_job(recall, fails=True)


def embed_badly(texts):
    return [[float("nan")] * 3 for _ in texts]


@pytest.mark.parametrize(
    ("settings", "said"), [(index(dims=4), "gives 3 numbers"), (index(embed_badly), "finite")]
)
def test_wrong_vectors_fail_the_job(project, in_a_job, settings, said):
    project.agent["store_index"] = settings
    assert said in in_a_job(remember, fails=True)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"store_index": True}, "write a table"),
        ({"store_index": index(field=["text"])}, "unknown key 'field'"),
        ({"store_index": index(), "store": "a:b"}, "the ledger's store"),
        ({"store_index": {"embed": "nowhere:nothing"}}, "cannot use 'nowhere:nothing'"),
        ({"store_index": {"embed": f"{memories.__name__}:ANN"}}, "neither"),
    ],
)
def test_a_wrong_index_is_refused_before_any_job(project, settings, said):
    project.agent.update(settings)
    with pytest.raises(ConfigError, match=said):
        check_store(project.config(), "teller")


def test_a_providers_model_is_named_as_in_langgraph(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    names = {
        load_index(project.config(), StoreIndexConfig(embed=f"openai:{model}"))._declared
        for model in ("text-embedding-3-small", "text-embedding-3-large", "text-embedding-3-small")
    }
    assert len(names) == 2
