"""LangChain's private names.

A tool has no public hook between checking its arguments and calling its function, and the OpenAI
client has none between building a request and sending it, nor Anthropic's before it reads a reply.
Nothing filters the metadata that callbacks and tracers get.
"""

import asyncio
import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from langchain_core.callbacks import BaseCallbackManager, manager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException, base
from langchain_core.utils.pydantic import get_fields
from langgraph.prebuilt import ToolRuntime

from holdover.library_check import private_names_of, require_attributes

with private_names_of("langchain-core"):
    base._get_runnable_config_param  # noqa: B018
    require_attributes(
        BaseTool,
        "_filter_injected_args",
        "_injected_args_keys",
        "_to_args_and_kwargs",
        "_run",
        "_arun",
    )
    _configure = manager._configure

Reconfigure = Callable[[RunnableConfig], RunnableConfig]


@functools.lru_cache(1000)
def _parameters_of(function: Callable[..., Any]) -> Collection[str]:
    return inspect.signature(function).parameters


class Invocation:
    """One run of a tool. It stands in for the tool in LangChain's own `run`.

    So LangChain checks the arguments, tells callbacks and makes the message, as it always does.
    Only the call of the tool's function goes to the handler, which may `run` it or not.
    """

    def __init__(self, tool: BaseTool, handler: Callable[["Invocation"], Any], config: Any) -> None:
        self.tool = tool
        self.callers_config: RunnableConfig = var_child_runnable_config.get() or {}
        self.inner_config: RunnableConfig = {}
        # The arguments as the caller gave them, and as they were checked and completed. Neither
        # holds those that LangGraph injects.
        self.asked_for: dict[str, Any] = {}
        self.arguments: dict[str, Any] = {}
        self.handle_tool_error = tool.handle_tool_error
        self._handler = handler
        self._config = config

    @property
    def is_async(self) -> bool:
        """Whether the tool has a coroutine of its own, and would not just use a thread."""
        has_method = type(self.tool)._arun is not BaseTool._arun
        return has_method and getattr(self.tool, "coroutine", True) is not None

    @property
    def may_read_state(self) -> bool:
        """Whether LangGraph injects more into the tool than the ID of its call."""
        injected = (value for name, value in self._kwargs.items() if name not in self.arguments)
        return any(not (isinstance(each, str) and each == self._tool_call_id) for each in injected)

    def failure(self, text: str) -> ToolException:
        """An exception that a model gets as a message with `text`, and that code gets raised."""
        self.handle_tool_error = self._tool_call_id is not None
        return ToolException(text)

    def run(
        self, edits: dict[str, Any] | None = None, reconfigure: Reconfigure = lambda c: c
    ) -> Any:
        given = self._run_manager
        run_manager = given.get_sync() if hasattr(given, "get_sync") else given
        args, kwargs = self._prepared(self.tool._run, edits, reconfigure, run_manager)
        return self.tool._run(*args, **kwargs)

    async def arun(
        self, edits: dict[str, Any] | None = None, reconfigure: Reconfigure = lambda c: c
    ) -> Any:
        if not self.is_async:
            return await asyncio.to_thread(self.run, edits, reconfigure)
        args, kwargs = self._prepared(self.tool._arun, edits, reconfigure, self._run_manager)
        return await self.tool._arun(*args, **kwargs)

    def _prepared(
        self, method: Any, edits: dict[str, Any] | None, reconfigure: Reconfigure, run_manager: Any
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = self._args, self._kwargs
        if edits:
            given = edits if args else self._input | edits
            args, kwargs = self.tool._to_args_and_kwargs(given, self._tool_call_id)
        var_child_runnable_config.set(reconfigure(self.inner_config))
        kwargs = {
            name: replace(value, config=reconfigure(value.config))
            if isinstance(value, ToolRuntime)
            else value
            for name, value in kwargs.items()
        }
        if "run_manager" in _parameters_of(getattr(method, "__func__", method)):
            kwargs["run_manager"] = run_manager
        if parameter := base._get_runnable_config_param(method):
            kwargs[parameter] = self._config and reconfigure(self._config)
        return args, kwargs

    # What LangChain's `run` calls, in its order

    def __getattr__(self, name: str) -> Any:
        return getattr(self.tool, name)

    def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
        # A JSON schema's arguments are all the caller's own, whatever they are called.
        is_json = isinstance(self.tool.args_schema, dict) and not self.tool._injected_args_keys
        self.asked_for = tool_input if is_json else self.tool._filter_injected_args(tool_input)
        return self.asked_for

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> Any:
        self._input, self._tool_call_id = tool_input, tool_call_id
        self._args, self._kwargs = self.tool._to_args_and_kwargs(tool_input, tool_call_id)
        defaults = self._kwargs.keys() - self.asked_for.keys()
        visible = self.asked_for.keys() | (self._visible_names() if defaults else ())
        self.arguments = {name: value for name, value in self._kwargs.items() if name in visible}
        if self._args:
            name = next(iter(self.tool.args), "input")
            self.asked_for = self.arguments = {name: self._args[0]}
        return (), {}

    def _visible_names(self) -> Iterable[str]:
        schema = self.tool.tool_call_schema
        return schema.get("properties", {}) if isinstance(schema, dict) else get_fields(schema)

    def _run(self, run_manager: Any) -> Any:
        self._run_manager, self.inner_config = run_manager, var_child_runnable_config.get() or {}
        return self._handler(self).run()

    async def _arun(self, run_manager: Any) -> Any:
        self._run_manager, self.inner_config = run_manager, var_child_runnable_config.get() or {}
        return await self._handler(self).arun()


def intercept_tools(applies: Callable[[], bool], handler: Callable[[Invocation], Any]) -> None:
    """`handler` gives an object whose `run` or `arun` takes the place of the tool's function."""
    stock_run, stock_arun = BaseTool.run, BaseTool.arun

    def stand_in(tool: BaseTool, options: dict[str, Any]) -> Any:
        return Invocation(tool, handler, options.get("config")) if applies() else tool

    @functools.wraps(stock_run)
    def run(tool: BaseTool, *args: Any, **options: Any) -> Any:
        return stock_run(stand_in(tool, options), *args, **options)

    @functools.wraps(stock_arun)
    async def arun(tool: BaseTool, *args: Any, **options: Any) -> Any:
        return await stock_arun(stand_in(tool, options), *args, **options)

    BaseTool.run, BaseTool.arun = run, arun  # type: ignore[method-assign,assignment]
    for kind in (StructuredTool, Tool):
        kind.ainvoke = _through_arun(kind.ainvoke, applies)  # type: ignore[method-assign]


def _through_arun(stock: Callable[..., Any], applies: Callable[[], bool]) -> Any:
    """Routes `ainvoke` through `arun`.

    The stock method hands a sync tool's whole run to a thread, which a cancellation never reaches.
    """

    @functools.wraps(stock)
    async def ainvoke(tool: BaseTool, *args: Any, **options: Any) -> Any:
        kind = type(tool)
        has_own_way = kind.invoke is not BaseTool.invoke or (
            kind.run is not BaseTool.run and kind.arun is BaseTool.arun
        )
        method = BaseTool.ainvoke if applies() and not has_own_way else stock
        return await method(tool, *args, **options)

    return ainvoke


def edit_callback_metadata(edit: Callable[[Any], Any]) -> None:
    """`edit` is given metadata, or None, and returns what takes its place."""
    add_metadata = BaseCallbackManager.add_metadata

    def add_edited(self: Any, metadata: Any, inherit: bool = True) -> None:
        add_metadata(self, edit(metadata), inherit)

    def configure(*args: Any, langsmith_inheritable_metadata: Any = None, **kwargs: Any) -> Any:
        for_tracers = edit(langsmith_inheritable_metadata)
        return _configure(*args, langsmith_inheritable_metadata=for_tracers, **kwargs)

    BaseCallbackManager.add_metadata = add_edited  # type: ignore[method-assign]
    manager._configure = configure


def openai_client() -> Any:
    """LangChain's base class for OpenAI models, or None in a process that has not loaded it."""
    client = getattr(sys.modules.get("langchain_openai.chat_models.base"), "BaseChatOpenAI", None)
    if client is not None:
        with private_names_of("langchain-openai"):
            client._get_request_payload  # noqa: B018
    return client


def edit_openai_requests(edit: Callable[[dict[str, Any]], None]) -> None:
    if (client := openai_client()) is None or hasattr(
        make := client._get_request_payload, "is_edited"
    ):
        return

    @functools.wraps(make)
    def make_payload(*args: Any, **kwargs: Any) -> Any:
        edit(payload := make(*args, **kwargs))
        return payload

    make_payload.is_edited = True  # type: ignore[attr-defined]
    client._get_request_payload = make_payload


def check_anthropic_replies(check: Callable[[Any], None]) -> None:
    """Has `check` see each raw reply of Anthropic's, if the process has loaded that client."""
    client = getattr(sys.modules.get("langchain_anthropic.chat_models"), "ChatAnthropic", None)
    if client is None:
        return
    with private_names_of("langchain-anthropic"):
        read = client._format_output
    if hasattr(read, "is_checked"):
        return

    @functools.wraps(read)
    def read_checked(model: Any, reply: Any, *args: Any, **kwargs: Any) -> Any:
        check(reply)
        return read(model, reply, *args, **kwargs)

    read_checked.is_checked = True  # type: ignore[attr-defined]
    client._format_output = read_checked
