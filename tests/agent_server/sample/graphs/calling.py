"""Graphs that say who runs them, and that call their own server."""

from langgraph.runtime import Runtime
from langgraph.types import interrupt
from langgraph_sdk import get_client, get_sync_client
from langgraph_sdk.errors import APIStatusError
from stand_ins import in_a_row
from typing_extensions import TypedDict

GRAPHS = ["who", "relaying", "polling", "peeking", "starting"]

made_at_import = get_client()


class Errand(TypedDict, total=False):
    thread_id: str
    context: dict
    seen: object


def tell(state: Errand, config, runtime: Runtime):
    given, user = config["configurable"], runtime.server_info.user
    return {
        "seen": {
            "ids": [user and user.identity, given["langgraph_auth_user_id"]],
            "permissions": given["langgraph_auth_permissions"],
            # Backwards, so that a test can tell this from a leak.
            "badge": user and given["langgraph_auth_user"].get("badge", "")[::-1],
            "headers": {name: value for name, value in given.items() if "-" in name},
        }
    }


who = in_a_row(Errand, tell)


async def delegate(state: Errand):
    parts = made_at_import.runs.stream(None, "polling", input={}, context=state.get("context"))
    return {"seen": [part.data async for part in parts if part.event == "values"][-1]["seen"]}


relaying = in_a_row(Errand, delegate)


def poll(state: Errand):
    client = get_sync_client()
    assert client.http.client.base_url.host == "api"  # Or it would call some port of this machine.
    thread_id = client.threads.create()["thread_id"]
    run_id = client.runs.create(thread_id, "who", input={})["run_id"]
    return client.runs.join(thread_id, run_id)


polling = in_a_row(Errand, poll)


async def peek(state: Errand):
    async def status(request):
        try:
            await request
        except APIStatusError as refusal:
            return refusal.status_code
        return 200

    client = get_client()
    thread = await status(client.threads.get(state["thread_id"]))
    return {"seen": [thread, await status(client.threads.create(metadata={"forbidden": True}))]}


peeking = in_a_row(Errand, peek)


async def start_and_ask(state: Errand):
    client = get_client()
    thread_id = (await client.threads.create())["thread_id"]
    runs = [await client.runs.create(thread_id, "who", input={}) for _ in range(2)]
    started = [thread_id, *(run["run_id"] for run in runs)]
    interrupt(started)
    return {"seen": started}


starting = in_a_row(Errand, start_and_ask)
