"""`@holdover.tool`: a LangChain tool that carries its own policy."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, overload

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import Field, SkipValidation, ValidationError

from holdover.config import ToolConfig
from holdover.config.local_tools import LocalToolConfig
from holdover.errors import ConfigError, HoldoverError
from holdover.tasks.attempt.services import Services
from holdover.tasks.calls.target import Hook

Function = Callable[..., Any]


class DeclaredTool(StructuredTool):
    # The keywords that the decorator was given.
    policy: SkipValidation[dict[str, Any]] = Field(exclude=True, repr=False)

    def run(self, *args: Any, **options: Any) -> Any:
        self._refuse_without_approval()
        return super().run(*args, **options)

    async def arun(self, *args: Any, **options: Any) -> Any:
        self._refuse_without_approval()
        return await super().arun(*args, **options)

    def _refuse_without_approval(self) -> None:
        if not Services.open and ToolConfig.model_construct(**self.policy).needs_approval:
            raise HoldoverError(
                f"{self.name} needs approval, which only a job can ask for, so it was not run. "
                "Test it with `run_agent`."
            )


@overload
def tool(function: Function, /) -> BaseTool: ...
@overload
def tool(
    *,
    read_only: bool = ...,
    repeatable: bool | None = ...,
    approval: bool = ...,
    approvers: Sequence[str] = ...,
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
    """Make a LangChain tool of a sync or async function, and give it a policy.

    Use it in place of LangChain's `@tool`, with or without keywords. The agent's
    `[agents.NAME.local_tools.TOOL]` table overrides these keywords one by one.

    Keyword Args:
        read_only (bool): The tool has no effect, so it is safe to repeat.
        repeatable (bool): The tool may run again when its outcome is unknown.
        approval (bool): Ask a person before each call.
        approvers (Sequence[str]): The users who approve its calls. This turns `approval` on.
        reconcile (Callable | str): A function, or its `module:name`, that finds out whether a call
            had its effect. It gets a `Call`, and returns `Happened`, `NotHappened` or `None`.
        timeout_seconds (float): How long a call may take. After that its outcome is unknown.
        name (str): The tool's name. The default is the function's name.
        description (str): What the model is told about the tool. The default is the docstring.
    """
    if function is None:
        return functools.partial(
            tool, reconcile=reconcile, name=name, description=description, **policy
        )
    if not inspect.isroutine(function):
        raise ConfigError("@holdover.tool goes on a function, in place of @tool.")
    try:
        checked = LocalToolConfig(**policy).model_dump(exclude_unset=True, exclude_none=True)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise ConfigError(f"@holdover.tool on {function.__name__}: {cause}") from None
    name = name or function.__name__
    is_async = inspect.iscoroutinefunction(function)
    return DeclaredTool.from_function(
        None if is_async else function,
        function if is_async else None,
        name,
        description or inspect.getdoc(function) or name,
        policy=checked | ({"reconcile": reconcile} if reconcile else {}),
    )
