"""Embeddings that know three topics, and memories to search with them."""

from holdover.ledger.store import probes

TOPICS = [("eat", "peanut", "dinner"), ("trivia",), ("travel", "train")]
ANN = ("memories", "ann")
embedded = []


def embed(texts):
    embedded.extend(text for text in texts if text != probes.TEXT)
    return [[sum(map(text.count, words)) for words in TOPICS] for text in texts]


def embed_backwards(texts):
    return [vector[::-1] for vector in embed(texts)]


async def embed_async(texts):
    return embed(texts)


def index(function=embed, **more):
    return {
        "embed": f"{function.__module__}:{function.__name__}",
        "dims": 3,
        "fields": ["text"],
    } | more


def remember(store):
    store.put(ANN, "allergy", {"text": "allergic to peanuts"})
    for n in range(11):
        store.put(ANN, f"trivia-{n}", {"text": f"trivia {n}"})


def recall(store):
    return store.search(ANN, query="what can I eat?")[0].key
