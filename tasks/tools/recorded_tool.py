"""A recorded call, as an ordinary LangChain tool."""

from typing import Any, Literal, Self

from langchain_core.tools import BaseTool, ToolException
from pydantic import Field, SkipValidation

from holdover.tasks.calls.content import to_artifact, to_content, to_text
from holdover.tasks.calls.target import Target
from holdover.tasks.tools import entry


class RecordedTool(BaseTool):
    target: SkipValidation[Target] = Field(exclude=True, repr=False)
    response_format: Literal["content_and_artifact"] = "content_and_artifact"

    @classmethod
    def of(cls, target: Target) -> Self:
        return cls(
            name=target.name,
            description=target.description,
            args_schema=target.schema,
            handle_tool_error=True,
            target=target,
        )

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # As keywords, arguments named `config` or `self` would collide with LangChain's own.
        return (self._parse_input(tool_input, tool_call_id),), {}

    def _run(self, arguments: dict[str, Any]) -> tuple[Any, Any]:
        return _for_model(entry.call(self.target, arguments))

    async def _arun(self, arguments: dict[str, Any]) -> tuple[Any, Any]:
        return _for_model(await entry.acall(self.target, arguments))


def _for_model(result: dict[str, Any]) -> tuple[Any, Any]:
    if result.get("isError"):
        raise ToolException(to_text(result))
    return to_content(result), to_artifact(result)
