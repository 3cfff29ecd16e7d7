"""A recorded call, as an ordinary LangChain tool."""

from typing import Any, Literal, Self

from langchain_core.tools import ToolException
from pydantic import Field, SkipValidation

from holdover.tasks.calls.content import to_artifact, to_content, to_text
from holdover.tasks.internals.langchain import WholeInputTool
from holdover.tasks.tools import entry
from holdover.tasks.tools.callee import Callee


class RecordedTool(WholeInputTool):
    target: SkipValidation[Callee] = Field(exclude=True, repr=False)
    response_format: Literal["content_and_artifact"] = "content_and_artifact"

    @classmethod
    def of(cls, target: Callee) -> Self:
        return cls(
            name=target.name,
            description=target.description,
            args_schema=target.schema,
            handle_tool_error=True,
            target=target,
        )

    def _run(self, arguments: dict[str, Any]) -> tuple[Any, Any]:
        return _for_model(entry.call(self.target, arguments))

    async def _arun(self, arguments: dict[str, Any]) -> tuple[Any, Any]:
        return _for_model(await entry.acall(self.target, arguments))


def _for_model(result: dict[str, Any]) -> tuple[Any, Any]:
    if result.get("isError"):
        raise ToolException(to_text(result))
    return to_content(result), to_artifact(result)
