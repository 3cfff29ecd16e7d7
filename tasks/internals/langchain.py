"""LangChain's private names.

A tool has no public way to take its arguments whole, and the OpenAI client has no hook between
building a request and sending it. Nothing filters the metadata that callbacks and tracers get.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import BaseCallbackManager, manager
from langchain_core.tools import BaseTool

from holdover.library_check import private_names_of, require_attributes

with private_names_of("langchain-core"):
    require_attributes(BaseTool, "_parse_input", "_to_args_and_kwargs")
    _configure = manager._configure


class WholeInputTool(BaseTool):
    """Its `_run` gets one dict. As keywords, `config` or `self` would collide with LangChain's."""

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self._parse_input(tool_input, tool_call_id),), {}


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
    """None in a process that has not loaded it."""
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
