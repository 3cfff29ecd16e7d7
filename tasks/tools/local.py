"""`@holdover.tool`: a Python function whose calls are recorded as an MCP tool's are."""

import base64
import functools
import inspect
import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, overload

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_function

from holdover.config import ToolConfig
from holdover.errors import ConfigError
from holdover.ledger.calls.records import Outcome, Response, Safety, text_result
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.positions import enclosing_tool
from holdover.tasks.attempt.services import Services
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.rounds import Request, Send
from holdover.tasks.calls.target import Hook
from holdover.tasks.checkpoints.serializer import SERIALIZER
from holdover.tasks.concurrency.loops import call_function
from holdover.tasks.endings.results import plain
from holdover.tasks.tools import entry
from holdover.tasks.tools.callee import Callee

Function = Callable[..., Any]

# Every local tool that this process has defined, by name.
LOCAL_TOOLS: dict[str, "LocalTool"] = {}


@dataclass(frozen=True)
class LocalTool(Callee):
    function: Function
    validator: Any
    own_reconciler: Hook | None
    # Of one call: the arguments as objects, with those that LangGraph injects.
    given: dict[str, Any]

    @property
    def reconciler(self) -> Hook | None:
        return self.own_reconciler

    @property
    def shown(self) -> dict[str, Any]:
        """The arguments that are recorded, and that a person may edit."""
        return {k: plain(v) for k, v in self.given.items() if k in self.schema["properties"]}

    @asynccontextmanager
    async def connect(self, attempt: Attempt) -> AsyncIterator[Send]:
        yield functools.partial(self._send, attempt.services)

    async def current_safety(self, attempt: Attempt) -> Safety:
        return self.safety

    async def _send(self, services: Services, request: Request) -> Response:
        if not request.may_send():
            not_run = {"message": "The lease lapsed first.", "retry_after_seconds": 0}
            return Response(Outcome.NOT_RUN, not_run)
        request.on_send()
        token = enclosing_tool.set(self.name)
        try:
            arguments = self._with_edits(request.arguments)
            value = await call_function(functools.partial(self.function, **arguments))
        except (Exception, SystemExit) as error:
            text = services.config.environment.for_record(f"{type(error).__name__}: {error}")
            return Response(Outcome.RESULT, text_result(text, is_error=True))
        finally:
            enclosing_tool.reset(token)
        return Response(Outcome.RESULT, _to_result(value))

    def _with_edits(self, recorded: dict[str, Any]) -> dict[str, Any]:
        shown = self.shown
        edited = {k: v for k, v in recorded.items() if k not in shown or shown[k] != v}
        if not edited:
            return self.given
        checked = self.validator.model_validate(self.given | edited)
        return self.given | {name: getattr(checked, name) for name in edited}


class _Tool(StructuredTool):
    """A model gets the error as a message. Code that calls the tool gets it as an exception."""

    def run(self, *args: Any, **options: Any) -> Any:
        try:
            return super().run(*args, **options)
        except ToolException as error:
            return self._as_message(error, options.get("tool_call_id"))

    async def arun(self, *args: Any, **options: Any) -> Any:
        try:
            return await super().arun(*args, **options)
        except ToolException as error:
            return self._as_message(error, options.get("tool_call_id"))

    def _as_message(self, error: ToolException, tool_call_id: str | None) -> ToolMessage:
        if tool_call_id is None:
            raise error
        return ToolMessage(str(error), tool_call_id=tool_call_id, name=self.name, status="error")


@overload
def tool(function: Function, /) -> BaseTool: ...
@overload
def tool(
    *,
    approval: bool = ...,
    approvers: Sequence[str] = ...,
    repeatable: bool | None = ...,
    reconcile: Hook | None = ...,
    timeout_seconds: float = ...,
    name: str | None = ...,
    description: str | None = ...,
) -> Callable[[Function], BaseTool]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    reconcile: Hook | None = None,
    name: str | None = None,
    description: str | None = None,
    **policy: Any,
) -> Any:
    """Make a LangChain tool of a function, sync or async, that has side effects."""
    if function is None:
        return functools.partial(
            tool, reconcile=reconcile, name=name, description=description, **policy
        )
    if not inspect.isroutine(function) or "idempotency_argument" in policy:
        raise ConfigError(
            "@holdover.tool goes on a function, in place of @tool. It takes approval, approvers, "
            "repeatable, reconcile, timeout_seconds, name and description."
        )
    # LangChain reads the schema, and what to inject, from the function that these two wrap.
    signature = inspect.signature(function)

    @functools.wraps(function)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        call = replace(target, given=signature.bind_partial(*args).arguments | kwargs)
        return _from_result(entry.call(call, call.shown))

    @functools.wraps(function)
    async def arecorded(*args: Any, **kwargs: Any) -> Any:
        call = replace(target, given=signature.bind_partial(*args).arguments | kwargs)
        return _from_result(await entry.acall(call, call.shown))

    name = name or function.__name__
    description = description or inspect.getdoc(function) or name
    made = _Tool.from_function(recorded, arecorded, name, description)
    target = LOCAL_TOOLS[name] = LocalTool(
        name=name,
        server=None,
        tool=name,
        description=description,
        schema={"properties": {}} | convert_to_openai_function(made)["parameters"],
        policy=ToolConfig(**policy),
        read_only_hint=False,
        idempotent_hint=False,
        function=function,
        validator=made.get_input_schema(),
        own_reconciler=reconcile,
        given={},
    )
    return made


def _to_result(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return text_result(value)
    readable = plain(value)
    result = text_result(json.dumps(readable, ensure_ascii=False))
    try:
        return result | {"object": base64.b64encode(SERIALIZER.dumps_typed(value)[1]).decode()}
    except TypeError:  # The effect has happened, so something must be recorded.
        return result | {"value": readable}


def _from_result(result: dict[str, Any]) -> Any:
    """The first run gets what every replay will."""
    if result.get("isError"):
        raise ToolException(to_text(result))
    if "object" in result:
        return SERIALIZER.loads_typed(("msgpack", base64.b64decode(result["object"])))
    return result.get("value", to_text(result))
