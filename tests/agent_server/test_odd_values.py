"""Assistants, threads, crons and the store take or refuse any value, on both databases."""

import json

ODD = ["\x00", "\ud800", "", "x" * 5000, 10**400, -1, 1e308, float("nan"), None, [[]], {"$or": 1}]
ODD.append(json.loads("[" * 300 + "]" * 300))
PAGE = {"limit": 1, "offset": 0, "metadata": {"k": "v"}}
ITEM = {"namespace": ["odd"], "key": "k"}
ASSISTANT = {"graph_id": "toned", "name": "n", "description": "d", "context": {"k": "v"}}
CRON = {"schedule": "@yearly", "timezone": "UTC", "end_time": "2030-01-01T00:00:00Z", "input": 1}


def variants(body):
    for name, value in body.items():
        for odd in ODD:
            if isinstance(value, list):
                yield body | {name: [odd]}
            elif isinstance(value, dict):
                yield body | {name: {next(iter(value)): odd} | {str(odd)[:9]: 1}}
            else:
                yield body | {name: odd}


def test_no_value_is_a_fault_of_the_server(either_server):
    http, sdk = either_server.http(), either_server.sdk()
    thread = sdk.threads.create()["thread_id"]
    assistant = sdk.assistants.create("chat")["assistant_id"]
    cron = sdk.crons.create(assistant, schedule="@yearly")["cron_id"]
    routes = {
        "POST /threads": {"metadata": {"k": "v"}, "ttl": {"ttl": 1}},
        f"PATCH /threads/{thread}": {"metadata": {"k": "v"}},
        "POST /threads/search": PAGE | {"ids": [thread], "extract": {"a": "values"}},
        "POST /threads/prune": {"thread_ids": []},
        f"PATCH /assistants/{assistant}": ASSISTANT,
        "POST /assistants/count": {"name": "n", "graph_id": "chat"},
        f"POST /assistants/{assistant}/latest": {"version": 1},
        f"PATCH /runs/crons/{cron}": CRON,
        "POST /runs/crons/count": {"assistant_id": "chat", "thread_id": thread},
        "PUT /store/items": ITEM | {"value": {"k": "v"}, "index": ["k"], "ttl": 1},
        "POST /store/items/search": {"namespace_prefix": ["odd"], "filter": {"k": "v"}},
        "POST /store/namespaces": {"suffix": ["odd"], "max_depth": 1},
    }
    faults = []
    for route, sound in routes.items():
        for body in [sound, *variants(sound)]:
            sent = {"content": json.dumps(body), "headers": {"content-type": "application/json"}}
            status = http.request(*route.split(), **sent).status_code
            if status >= (300 if body is sound else 500):
                faults.append((route, status, json.dumps(body)[:200]))
    sdk.assistants.delete(assistant)
    assert faults == []
