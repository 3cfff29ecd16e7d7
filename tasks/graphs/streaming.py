"""Has a job's graph tell the attempt's recorder of its tokens and custom events.

`astream` would queue them without a limit, and hand them over too late to be stored in order.
"""

import threading
from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command

from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.running_tool import running_tool
from holdover.tasks.graphs.stream_callbacks import Events, Tools
from holdover.tasks.internals.langgraph import StreamMessagesHandler, with_stream_writer
from holdover.tasks.models.kept_replies import current_model_call
from holdover.tasks.replay.paths import parts, task_id_of
from holdover.tasks.streams.buffer import LIMITS, LIMITS_OF_A_RUN, Buffer
from holdover.tasks.streams.modes import Modes
from holdover.tasks.streams.recorder import Origin, Recorder, Reply
from holdover.tasks.streams.secrets import Secrets


def start_streaming(attempt: Attempt, config: RunnableConfig) -> RunnableConfig:
    """Sets `attempt.stream`, which the caller closes, and returns the config to run with."""
    services, lease = attempt.services, attempt.lease
    environment = services.config.environment.also_hiding(attempt.claim.leaked_secrets)
    secrets = Secrets(environment.secret_forms())
    run, notes = attempt.claim.run_settings, attempt.claim.stream_notes
    buffer = Buffer(services.writer, lease, LIMITS_OF_A_RUN if run else LIMITS)
    modes = Modes(run, buffer, secrets) if run else None
    recorder = attempt.stream = Recorder(buffer, secrets, lease.token, notes, modes)

    def write(data: Any) -> None:
        where = (var_child_runnable_config.get() or {}).get("configurable", {})
        namespace = parts(where.get("checkpoint_ns", ""))[:-1]
        if not modes or modes.wants("custom", namespace):
            recorder.custom(namespace, data)

    others: Any = config["callbacks"]
    # These handlers come first, so that a reply's last token precedes the event that counts the
    # model's call.
    config = config | {"callbacks": [*_handlers(attempt, recorder), *others]}
    return with_stream_writer(config, write)


def _handlers(attempt: Attempt, recorder: Recorder) -> Iterator[Any]:
    modes = recorder.modes
    if modes and modes.wants("events"):  # LangChain passes a chain's chunks only through the first.
        yield Events(attempt, modes)
    if not modes or modes.wants("token"):
        yield _Messages(attempt, recorder, subgraphs=not modes or modes.has_subgraphs)
    if modes and modes.wants("tools"):
        yield Tools(attempt, modes)


class _Messages(StreamMessagesHandler):
    """LangGraph's own handler chooses the messages. This one adds where each came from."""

    def __init__(self, attempt: Attempt, recorder: Recorder, *, subgraphs: bool) -> None:
        super().__init__(self._on_returned, subgraphs=True)
        self._has_subgraphs = subgraphs
        self._attempt, self._recorder = attempt, recorder
        self._replies: dict[UUID, Reply] = {}
        self._returning = threading.local()
        self.seen |= recorder.message_ids()

    def on_chain_start(self, *args: Any, **run: Any) -> None:
        # This is set late, as the root graph drops a handler that has `subgraphs` switched off.
        self.subgraphs = self._has_subgraphs
        if any(tag.startswith("graph:step:") for tag in run.get("tags") or ()):
            namespace = (run.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
            self.seen -= self._recorder.start_task(self._attempt.paths.of(namespace), self._stays)
        super().on_chain_start(*args, **run)

    def on_chain_end(self, *args: Any, **run: Any) -> None:
        node = self.metadata.get(run["run_id"])
        self._returning.value = args[0]
        try:
            super().on_chain_end(*args, **run)
        finally:
            del self._returning.value
        if node:
            self._show_withheld(*node, args[0])

    def on_chat_model_start(self, *args: Any, **run: Any) -> None:
        super().on_chat_model_start(*args, **run)
        if shown := self.metadata.pop(run["run_id"], None):
            reply = self._replies[run["run_id"]] = self._begin(*shown)
            if call := current_model_call.get():
                reply.origin.model_call = [call.task, call.scope, call.number, call.replies_before]

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if (reply := self._replies.get(run_id)) and isinstance(chunk, ChatGenerationChunk):
            self._say(reply, chunk.message)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if reply := self._replies.pop(run_id, None):
            whole = next((each for choices in response.generations for each in choices), None)
            if isinstance(whole, ChatGeneration) and reply.reply_id is None:
                self._say(reply, whole.message)
            self._recorder.end(reply)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        # A node that stops reading continues with what it has read.
        if (reply := self._replies.pop(run_id, None)) and not isinstance(error, GeneratorExit):
            self._recorder.drop(reply)
            self.seen -= set(reply.origin.message_ids)

    def _on_returned(self, emitted: Any) -> None:
        namespace, _, (message, metadata) = emitted
        if self._is_spoiled(metadata):
            self.seen.discard(message.id)
            return
        reply = self._begin(namespace, metadata)
        # A subgraph's `messages` are its own, until its node returns them.
        if reply.namespace or all(m is not message for m in _conversation(self._returning.value)):
            reply.origin.only_for = "operators"
        self._recorder.say(reply, message)
        self._recorder.end(reply)

    def _show_withheld(
        self, namespace: tuple[str, ...], metadata: Mapping[str, Any], returned: Any
    ) -> None:
        """Shows the user what only operators have seen, now that it joins the conversation."""
        if namespace or self._is_spoiled(metadata):
            return
        messages = list(_conversation(returned))
        withheld = self._recorder.withheld_ids() if messages else ()
        for message in (each for each in messages if each.id in withheld):
            reply = self._begin(namespace, metadata)
            reply.origin.only_for = "user"
            self._recorder.say(reply, message)
            self._recorder.end(reply)

    def _is_spoiled(self, metadata: Mapping[str, Any]) -> bool:
        return self._attempt.halts.spoils_task(task_id_of(metadata["langgraph_checkpoint_ns"]))

    def _say(self, reply: Reply, message: BaseMessage) -> None:
        if message.id:
            self.seen.add(message.id)
        self._recorder.say(reply, message)

    def _begin(self, namespace: tuple[str, ...], metadata: Mapping[str, Any]) -> Reply:
        task = self._attempt.paths.stored_task_around(metadata["langgraph_checkpoint_ns"])
        tool = running_tool.get()
        origin = Origin(task, call_ids=[each.call_id for each in tool.outwards()] if tool else [])
        if tool:  # Of what happens in a tool, only the result joins the conversation.
            origin.only_for = "operators"
        return self._recorder.begin(origin, namespace, metadata)

    def _stays(self, origin: Origin) -> bool:
        if origin.model_call and self._attempt.replies.is_kept(*origin.model_call):
            return True
        calls = map(self._attempt.places.records.get, origin.call_ids)
        return any(call and call.result is not None for call in calls)


def _conversation(returned: Any) -> Iterator[Any]:
    """What a node returns for the state's `messages`."""
    if isinstance(returned, Command):
        yield from _conversation(returned.update)
    elif isinstance(returned, list | tuple):
        for each in returned:
            yield from _conversation(each)
    elif isinstance(returned, BaseMessage):
        yield returned
    elif isinstance(returned, Mapping):
        yield from _conversation(returned.get("messages"))
    elif returned is not None:
        yield from _conversation(getattr(returned, "messages", None))
