"""A run's parts as the protocol's events."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from holdover.agent_server.protocol.messages import Reply
from holdover.agent_server.streams.endings import Ending
from holdover.agent_server.streams.parts import Part
from holdover.ledger.agent_server.records import Run
from holdover.records import Status


class Event(NamedTuple):
    method: str
    namespace: Sequence[str]
    # As JSON text.
    data: str
    node: str | None = None
    # The name of a custom event.
    name: str | None = None

    @classmethod
    def of(cls, method: str, namespace: Sequence[str], data: Any, **more: Any) -> "Event":
        return cls(method, namespace, json.dumps(data), **more)


class Events:
    """Translates a run's items into events. It must be given all of them, in order."""

    def __init__(self, run: Run) -> None:
        self._graph = run.metadata.get("graph_id")
        self._replies: dict[str, Reply] = {}
        # The client expects one reply at a time from a node. By namespace and node, that reply.
        self._speaking: dict[tuple[str, ...], str] = {}
        self._state = "{}"

    def of(self, what: Part | Ending) -> Iterator[Event]:
        if isinstance(what, Ending):
            yield from self._ending(what)
            return
        namespace, data = what.get("namespace", []), what.get("data", {})
        match what["type"]:
            case "attempt" if what["number"] == 1:
                yield self._lifecycle("running")
            case "token" if what["message"]["type"] == "AIMessageChunk":
                yield from self._token(what)
            case "drop" if what["reply_id"] in self._replies:
                yield from self._drop(self._replies.pop(what["reply_id"]))
            case "values":
                self._state = self._state if namespace else what["state"]
                yield from [Event.of("checkpoints", namespace, data)] if data else ()
                yield Event("values", namespace, what["state"])
            case "update":
                yield Event.of("updates", namespace, {"node": what["node"], "values": data})
            case "tools":
                yield Event.of("tools", namespace, data)
            case "custom":
                is_named = isinstance(data, dict) and data.keys() == {"name", "payload"}
                data = data if is_named else {"payload": data}
                yield Event.of("custom", namespace, data, name=data.get("name"))
            case "lifecycle":
                yield Event.of("lifecycle", namespace, _of_subgraph(namespace, data))

    def _token(self, part: Part) -> Iterator[Event]:
        name, node = part["reply_id"], part["node"]
        if name not in self._replies:
            where = (*part["namespace"], node)
            if (other := self._replies.get(self._speaking.get(where, ""))) and not other.has_ended:
                node = f"{node}:{name}"
            else:
                self._speaking[where] = name
            self._replies[name] = Reply(part["message"].get("id") or name, node)
        reply = self._replies[name]
        for data in reply.events(part["message"]):
            yield Event.of("messages", part["namespace"], data, node=reply.node)

    def _drop(self, reply: Reply) -> Iterator[Event]:
        """Take a reply back.

        The client removes a message from its page only if one state has it and the next does not.
        """
        state = json.loads(self._state)
        if isinstance(state, dict) and isinstance(messages := state.get("messages"), list):
            dropped = {"type": "ai", "content": "", "id": reply.message_id}
            yield Event.of("values", [], state | {"messages": [*messages, dropped]})
            yield Event("values", [], self._state)

    def _ending(self, ending: Ending) -> Iterator[Event]:
        if ending.state is not None:
            yield Event("values", [], ending.state)
        for interrupt in (each.interrupt for each in ending.asked if each.is_open):
            asked = {"interrupt_id": interrupt["id"], "payload": interrupt["value"]}
            yield Event.of("input.requested", [], asked)
        if ending.error:
            yield self._lifecycle("failed", error=ending.error["message"])
        else:
            is_complete = ending.status is Status.COMPLETED
            yield self._lifecycle("completed" if is_complete else "interrupted")

    def _lifecycle(self, event: str, **more: str) -> Event:
        return Event.of("lifecycle", [], {"event": event, "graph_name": self._graph, **more})


def _of_subgraph(namespace: Sequence[str], data: dict[str, Any]) -> dict[str, Any]:
    shown = {"event": data["event"], "graph_name": namespace[-1].partition(":")[0]}
    if "tool_call_id" in data:
        shown["cause"] = {"type": "toolCall", "tool_call_id": data["tool_call_id"]}
    return shown | ({"error": data["error"]["message"]} if "error" in data else {})
