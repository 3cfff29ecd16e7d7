"""A run's parts as the events of the stream modes."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from holdover.agent_server.checkpoints import shown_namespace
from holdover.agent_server.streams.endings import Ending
from holdover.agent_server.streams.messages import Messages
from holdover.agent_server.streams.parts import Part
from holdover.ledger.agent_server.records import Run
from holdover.records import Status
from holdover.tasks.replay.paths import is_within

# Its name, and its data as JSON text.
Event = tuple[str, str]

# By LangGraph's name for a tool's event: the SDKs' name, and what each of them calls its content.
_OF_TOOLS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}


class Events:
    """Translates a run's items into events. It must be given all of them, in order."""

    def __init__(self, run: Run, modes: Collection[str]) -> None:
        self._run, self._modes = run, modes
        self._messages = Messages(as_tuples="messages-tuple" in modes)
        # The events of a park need the last state of each graph, and the tasks under way.
        self._states: dict[str, str] = {}
        self._tasks: dict[str, Part] = {}
        self._tool_names: dict[str, str] = {}

    def of(self, what: Part | Ending) -> Iterator[Event]:
        if isinstance(what, Ending):
            yield from self._ending(what)
            return
        namespace, data = what.get("namespace", ()), what.get("data", {})
        match what["type"]:
            case "attempt":
                yield (
                    "metadata",
                    json.dumps({"run_id": self._run.run_id, "attempt": what["number"]}),
                )
            case "token" | "drop":
                translate = self._messages.token if what["type"] == "token" else self._messages.drop
                if "messages" in self._modes or "messages-tuple" in self._modes:
                    for name, within, shown in translate(what):
                        yield "|".join([name, *within]), json.dumps(shown)
            case "values":
                self._keep_state("|".join(namespace), what["state"])
                yield from self._in("values", namespace, what["state"])
            case "update":
                yield from self._in("updates", namespace, json.dumps({what["node"]: data}))
            case "custom":
                yield from self._in("custom", namespace, json.dumps(data))
            case "lifecycle":
                yield from self._in(
                    "lifecycle", namespace, json.dumps(data | {"namespace": namespace})
                )
            case "tools":
                yield from self._in("tools", namespace, json.dumps(self._tool_event(what["data"])))
            case "tasks":
                yield from self._task(what)
            case "checkpoints":
                yield from self._checkpoint(what)
            case "events":
                yield from self._in("events", (), _callback_event(what))
            case "omitted":
                reason = "expired" if what["reason"] == "expired" else "too_large"
                yield "gap", json.dumps({"reason": reason})

    def _ending(self, ending: Ending) -> Iterator[Event]:
        if ending.state is not None:
            self._states[""] = ending.state
            yield from self._in("values", (), ending.state)
        if ending.error:
            yield "error", json.dumps(ending.error)
        if ending.status is not Status.WAITING:
            return
        if not ending.asked:
            yield from self._in("updates", (), json.dumps({"__interrupt__": []}))
            return
        tasks = [(shown_namespace(each.task), each.interrupt) for each in ending.asked]
        graphs = {""}
        if self._run.kwargs.get("stream_subgraphs"):
            graphs |= {task[:at] for task, _ in tasks for at, c in enumerate(task) if c == "|"}
        for graph in sorted(graphs, key=lambda name: (-len(name), name)):
            asked = json.dumps([interrupt for task, interrupt in tasks if is_within(task, graph)])
            namespace, state = graph.split("|") if graph else [], self._states.get(graph, "{}")
            yield from self._in("updates", namespace, with_json({}, "__interrupt__", asked))
            state = state if state.startswith("{") else "{}"
            yield from self._in("values", namespace, with_json(state, "__interrupt__", asked))
        for task_id, begun in reversed(list(self._tasks.items())):
            if its := [interrupt for task, interrupt in tasks if f":{task_id}" in task]:
                named = {"id": task_id, "name": begun["data"]["name"]}
                result: dict[str, Any] = named | {"error": None, "result": {}, "interrupts": its}
                yield from self._task_event(begun, "task_result", json.dumps(result))

    def _keep_state(self, graph: str, state: str) -> None:
        """Keep a graph's state, and forget its subgraphs, which have ended by its next step."""
        self._states = {k: v for k, v in self._states.items() if not is_within(k, graph)}
        self._states[graph] = state

    def _task(self, part: Part) -> Iterator[Event]:
        data = part["data"]
        if "state" in part:
            self._tasks[data["id"]] = part | {"state": None}
            return self._task_event(part, "task", with_json(data, "input", part["state"]))
        self._tasks.pop(data["id"], None)
        return self._task_event(part, "task_result", json.dumps(data))

    def _task_event(self, part: Part, kind: str, payload: str) -> Iterator[Event]:
        yield from self._in("tasks", part["namespace"], payload)
        yield from self._debug(part, kind, payload)

    def _checkpoint(self, part: Part) -> Iterator[Event]:
        data, state = part["data"], part["state"]
        yield from self._in("checkpoints", part["namespace"], with_json(data, "values", state))
        configs = {"checkpoint": data["config"], "parent_checkpoint": data["parent_config"]}
        places = {name: config and config["configurable"] for name, config in configs.items()}
        yield from self._debug(part, "checkpoint", with_json(data | places, "values", state))

    def _debug(self, part: Part, kind: str, payload: str) -> Iterator[Event]:
        wrapper = {"step": part["step"], "timestamp": part["at"], "type": kind}
        yield from self._in("debug", part["namespace"], with_json(wrapper, "payload", payload))

    def _tool_event(self, data: dict[str, Any]) -> dict[str, Any]:
        event, stored_as, shown_as = _OF_TOOLS[data["event"]]
        name = self._tool_names.setdefault(data["tool_call_id"], data.get("tool_name", ""))
        named = {"event": event, "toolCallId": data["tool_call_id"], "name": name}
        return named | {shown_as: data.get(stored_as)}

    def _in(self, mode: str, namespace: Collection[str], data: str) -> Iterator[Event]:
        if mode in self._modes:
            yield "|".join([mode, *namespace]), data


def with_json(given: Any, key: str, text: str) -> str:
    """An object as JSON text, with one more key. `text` is JSON already, and `given` may be."""
    start = (given if isinstance(given, str) else json.dumps(given))[:-1]
    return f'{start}{"" if start == "{" else ","}"{key}":{text}}}'


def _callback_event(part: Part) -> str:
    event = part["data"]
    if "state" not in part:
        return json.dumps(event)
    rest = {key: value for key, value in event.items() if key != "data"}
    return with_json(rest, "data", with_json(event["data"], "input", part["state"]))
