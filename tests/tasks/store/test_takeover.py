"""A graph that was compiled with an InMemoryStore. Each job here is on a new worker."""

import uuid

from langgraph.store.memory import InMemoryStore

from tests.tasks.store.memories import ANN, embed, index, recall, remember


def seeded(**texts):
    store = InMemoryStore()
    for key, text in texts.items():
        store.put(ANN, key, {"text": text})
    return store


def texts(store):
    return {each.key: each.value["text"] for each in store.search(ANN)}


def test_its_index_ranks_what_another_worker_stored(in_a_job):
    in_a_job(remember, InMemoryStore(index=index(embed=embed, dims=1536)))
    assert in_a_job(recall, InMemoryStore(index=index(embed=embed))) == "allergy"


def test_code_that_uses_the_object_itself_reaches_the_ledger(in_a_job):
    own = seeded(a="seed")
    in_a_job(lambda _: own.put(ANN, "b", {"text": "job"}, ttl=5), own)
    assert in_a_job(texts) == {"a": "seed", "b": "job"}
    assert texts(own) == {"a": "seed"}


def test_seeds_undo_nothing_that_jobs_did(in_a_job, each_database):
    def change(store):
        store.put(ANN, "changed", {"text": "job"})
        store.delete(ANN, "deleted")

    keys = ["earlier", "changed", "deleted", "untouched"]
    in_a_job(lambda store: store.put(ANN, "earlier", {"text": "job"}))
    in_a_job(change, seeded(**dict.fromkeys(keys, "old")))
    for text in ("old", "new"):
        found = in_a_job(texts, seeded(**dict.fromkeys(keys, text)))
        assert found == {"earlier": "job", "changed": "job", "untouched": text}


def test_seeds_with_random_keys_are_added_once(in_a_job):
    for given in (["a", "a"], ["a", "a"], ["a", "a", "b"]):
        found = in_a_job(texts, seeded(**{str(uuid.uuid4()): text for text in given}))
        assert sorted(found.values()) == given


def test_seeds_keep_the_fields_that_they_were_indexed_by(in_a_job):
    def scores(store):
        return [(each.key, each.score) for each in store.search(ANN, query="eat")]

    own = InMemoryStore(index=index(embed=embed))
    own.put(ANN, "usual", {"text": "train"})
    own.put(ANN, "tags", {"text": "train", "tags": ["trivia", "eat"]}, index=["tags[*]"])
    own.put(ANN, "hidden", {"text": "eat"}, index=False)
    assert in_a_job(scores, own) == scores(own) == [("tags", 1), ("usual", 0), ("hidden", None)]
