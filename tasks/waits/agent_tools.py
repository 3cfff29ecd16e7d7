"""The tools by which a model hands work to another agent."""

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from holdover.records import Operation, Status
from holdover.tasks.tools.targets import model_name
from holdover.tasks.waits import coroutines
from holdover.tasks.waits.functions import join, start


def tool_for(agent: str, description: str | None) -> BaseTool:
    def delegate(prompt: str) -> str:
        return _text_of(*join([start(agent, _checked(prompt))]))

    async def adelegate(prompt: str) -> str:
        return _text_of(*await coroutines.join([await coroutines.start(agent, _checked(prompt))]))

    about = f"Hand a task to the agent {agent}, and get its answer. It sees only the prompt."
    return StructuredTool.from_function(
        delegate,
        adelegate,
        model_name("agent", agent),
        f"{description}\n\n{about}" if description else about,
        handle_tool_error=True,
    )


def _checked(prompt: str) -> str:
    if not prompt.strip():
        raise ToolException("The prompt is empty. Say what the agent is to do.")
    return prompt


def _text_of(child: Operation) -> str:
    if child.status is Status.COMPLETED and child.result:
        return child.result.text or str(child.result.output)
    why = f" {child.error.message}" if child.error else ""
    raise ToolException(
        f"The agent's job is {child.status}.{why} What it had done by then may have had effects."
    )
