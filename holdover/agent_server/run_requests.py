"""Checks and authorizes the request for a run, and starts it."""

import uuid
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from holdover.agent_server import editing, resumes, webhooks
from holdover.agent_server.access import Access
from holdover.agent_server.editing import CommandBody
from holdover.agent_server.ids import as_uuid
from holdover.agent_server.server import Server
from holdover.agent_server.wire import Body
from holdover.errors import Forbidden, InvalidInput, shortened, suggest
from holdover.input_checks import check_given, check_value
from holdover.ledger.agent_server import assistants, runs, starting, threads
from holdover.ledger.agent_server.new_run import Command, RunRequest
from holdover.ledger.agent_server.records import MultitaskStrategy, Run
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.transaction import Transaction
from holdover.telemetry import tracing

StreamMode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "events",
    "debug",
    "tasks",
    "checkpoints",
    "tools",
    "lifecycle",
]
_LONGEST_DELAY_SECONDS = 10 * 365 * 86400
# Holdover sets these in `configurable`. A `RemoteGraph` passes on those of the graph around it.
_OWN_KEYS = ("thread_id", "run_id", "operation_id", "assistant_id", "graph_id")
_OWN_PREFIXES = ("checkpoint_", "__", "langgraph_auth_")


class CheckpointBody(Body):
    thread_id: str | None = None
    checkpoint_ns: str | None = None
    checkpoint_id: str | None = None
    checkpoint_map: dict[str, str] | None = None


class ConfigBody(Body):
    configurable: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    tags: list[str] | None = None
    recursion_limit: Annotated[int, Field(ge=1, le=10**9)] | None = None
    max_concurrency: Annotated[int, Field(ge=1, le=10**9)] | None = None
    run_name: str | None = None  # It concerns only LangSmith.


class RunBody(Body):
    assistant_id: str
    input: Any = None
    command: CommandBody | None = None
    checkpoint: CheckpointBody | None = None
    checkpoint_id: str | None = None
    config: ConfigBody | None = None
    context: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    interrupt_before: list[str] | Literal["*"] | None = None
    interrupt_after: list[str] | Literal["*"] | None = None
    multitask_strategy: MultitaskStrategy | None = None
    if_not_exists: Literal["create", "reject"] | None = None
    after_seconds: Annotated[float, Field(ge=0, le=_LONGEST_DELAY_SECONDS)] | None = None
    webhook: str | None = None
    stream_mode: StreamMode | list[StreamMode] | None = None
    stream_subgraphs: bool | None = None
    on_disconnect: Literal["cancel", "continue"] | None = None
    on_completion: Literal["delete", "keep"] | None = None
    # Holdover always gives the most that these can ask for.
    stream_resumable: bool | None = None
    strict_resume: bool | None = None
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool | None = None
    # These concern only LangSmith.
    feedback_keys: list[str] | None = None
    langsmith_tracer: dict[str, Any] | None = None

    @property
    def stream_modes(self) -> list[str]:
        given = self.stream_mode or "values"
        return [given] if isinstance(given, str) else list(dict.fromkeys(given))


async def start(
    server: Server, access: Access, thread_id: str | None, body: RunBody, *, streams: bool
) -> Run:
    """Start a run. Without `streams`, it records nothing for a stream."""
    return (await start_all(server, access, [(thread_id, body)], streams=streams))[0]


async def start_all(
    server: Server,
    access: Access,
    wanted: Sequence[tuple[str | None, RunBody]],
    *,
    streams: bool = True,
) -> list[Run]:
    """Start runs in one transaction. Each body comes with the ID of its thread, if it has one."""
    prepared = []
    for thread_id, body in wanted:
        request, agent, scope = await _prepare(server, access, thread_id, body, streams)
        # A replayed resume would find its interrupt gone.
        given = body.command
        if (
            given
            and access.may_be_replay
            and await server.read(runs.find, request.run_id) is not None
        ):
            given = None
        command = await _command(server, access, request, agent, scope, given)
        prepared.append((request, scope, command))

    def begin(tx: Transaction, request: RunRequest, scope: Scope, command: Command) -> Run:
        earlier = runs.find(tx, request.run_id) if access.may_be_replay else None
        return earlier or starting.start(tx, request, scope, command, access.limit)

    return await server.write(lambda tx: [begin(tx, *each) for each in prepared])


async def prepare(
    server: Server, access: Access, thread_id: str | None, body: RunBody, *, streams: bool
) -> RunRequest:
    """Check and authorize a run that starts later, which can have no command."""
    if body.command:
        raise InvalidInput("A `command` is for a run that starts now.")
    request, _, scope = await _prepare(server, access, thread_id, body, streams)
    if not request.makes_thread:
        await server.read(threads.get, request.thread_id, scope)
    return request


async def _prepare(
    server: Server, access: Access, thread_id: str | None, body: RunBody, streams: bool
) -> tuple[RunRequest, str, Scope]:
    kwargs = body.model_dump(exclude={"input", "metadata", "assistant_id"}, exclude_none=True)
    _check(server, thread_id, body, kwargs)
    assistant_id, agent = await _assistant(server, access, body.assistant_id)
    config = body.config or ConfigBody()
    steering = {
        "input": body.input,
        "config": kwargs.get("config", {})
        | {"configurable": allowed_context(server, access, agent, config.configurable)},
        "context": allowed_context(server, access, agent, body.context),
    }
    run_id, strategy = uuid.UUID(access.new_id()), body.multitask_strategy or "enqueue"
    makes_thread = thread_id is None or body.if_not_exists == "create"
    value: dict[str, Any] = {
        "assistant_id": as_uuid(assistant_id),
        "thread_id": thread_id and as_uuid(thread_id),
        "run_id": run_id,
        "status": "pending",
        "metadata": (config.metadata or {}) | (body.metadata or {}),
        "prevent_insert_if_inflight": strategy == "reject",
        "multitask_strategy": strategy,
        "if_not_exists": "create" if makes_thread else "reject",
        "after_seconds": body.after_seconds or 0,
        "kwargs": kwargs | steering,
    }
    scope = await access.authorize("threads", "create_run", value)
    steered = value["kwargs"]  # A handler may have changed them.
    settings = {
        "tags": config.tags or [],
        "recursion_limit": config.recursion_limit,
        "max_concurrency": config.max_concurrency,
        "interrupt_before": body.interrupt_before,
        "interrupt_after": body.interrupt_after,
        "stream_modes": body.stream_modes if streams else [],
        "stream_subgraphs": bool(body.stream_subgraphs),
        "auth_user": access.auth_user,
        "headers": dict(access.headers),
    }
    request = RunRequest(
        run_id=str(run_id),
        thread_id=thread_id or access.new_id(),
        assistant_id=assistant_id,
        user=access.user,
        by=access.by,
        input=steered["input"],
        context=steered["config"]["configurable"] | steered["context"],
        metadata=value["metadata"],
        settings=settings,
        kwargs=kwargs,
        multitask_strategy=strategy,
        after_seconds=body.after_seconds or 0,
        checkpoint_id=_checkpoint_id(body, config),
        makes_thread=makes_thread,
        is_temporary=thread_id is None and body.on_completion != "keep",
        traceparent=tracing.traceparent(),
    )
    return request, agent, scope


def _check(server: Server, thread_id: str | None, body: RunBody, kwargs: dict[str, Any]) -> None:
    check_given({"thread's ID": thread_id, "assistant's ID": body.assistant_id})
    for what, value in (("input", body.input), ("metadata", body.metadata), ("request", kwargs)):
        check_value(what, value)
    if body.command and body.input not in (None, {}):
        raise InvalidInput("Give the run an `input` or a `command`, not both.")
    if body.command:
        body.input = None
    if body.webhook:
        webhooks.check_address(server.config, body.webhook)


async def _assistant(server: Server, access: Access, name: str) -> tuple[str, str]:
    """Return an assistant's ID and graph. Anybody may run a graph's own assistant."""
    for graph in server.config.agents:
        if name in (graph, own := assistants.id_of(graph)):
            return own, graph
    if isinstance(as_uuid(name), str):
        nearest = suggest(name, server.config.agents)
        raise InvalidInput(f"{shortened(name)!r} is no assistant's ID and no graph. {nearest}")
    scope = await access.authorize("assistants", "read", {"assistant_id": as_uuid(name)})
    found = await server.read(assistants.get, name, scope)
    return found.assistant_id, found.graph_id


def allowed_context(
    server: Server, access: Access, agent: str, given: dict[str, Any] | None
) -> dict[str, Any]:
    context = {
        key: value
        for key, value in (given or {}).items()
        if key not in _OWN_KEYS
        and not key.startswith(_OWN_PREFIXES)
        and not (key in ("user", "user_id") and access.user is not None and value == access.user)
    }
    settings = server.config.agent(agent)
    allowed = settings.user_context
    others = [
        k for k, value in context.items() if k not in allowed and not access.may_set(k, value)
    ]
    if not access.is_confined:
        # Users of the project's `Auth` set any key, as on LangGraph's server, but the config's own.
        others = [key for key in others if access.auth_user and key in settings.context]
    if others:
        raise Forbidden(
            f"A user may not set {shortened(min(others))!r} in the config or the context of "
            f"{agent!r}. Its user_context allows: {', '.join(allowed) or 'nothing'}."
        )
    return context


def _checkpoint_id(body: RunBody, config: ConfigBody) -> str | None:
    checkpoint = body.checkpoint or CheckpointBody()
    in_config = (config.configurable or {}).get("checkpoint_id")
    named = checkpoint.checkpoint_id or body.checkpoint_id or in_config or None
    check_given({"checkpoint's ID": named})
    return named


async def _command(
    server: Server,
    access: Access,
    request: RunRequest,
    agent: str,
    scope: Scope,
    command: CommandBody | None,
) -> Command:
    if command is None:
        return Command()
    thread = await server.read(threads.get, request.thread_id, scope)
    replies = []
    if command.resume is not None:
        replies = await server.read(resumes.replies_in, thread, command.resume, access.user)
    writes = await editing.command_writes(server, thread, agent, command, request.checkpoint_id)
    return Command(replies, writes, has_goto=bool(command.targets))
