"""`[agents.NAME]`."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    model_validator,
)

from holdover.config.local_tools import LocalToolConfig
from holdover.config.store import StoreIndex, check_one_store
from holdover.config.tables import Count, Seconds, Table, Text, as_invalid, invalid
from holdover.input_checks import check_context


def _context(context: dict[str, Any]) -> dict[str, Any]:
    with as_invalid():
        check_context(context)
    return context


class AgentConfig(Table):
    model: Text | None = None
    model_options: dict[str, Any] = {}
    system_prompt: str | None = None
    factory: Text | None = None
    servers: list[str] = []
    tools: list[str] | None = None
    agents: list[str] = []
    description: str | None = None
    local_tools: dict[str, LocalToolConfig] = {}
    output: list[str] | None = None
    context: Annotated[dict[str, Any], AfterValidator(_context)] = {}
    user_context: list[str] = []
    store: Text | None = None
    store_index: StoreIndex = None
    question_ttl_seconds: Seconds = 3 * 86400
    retry_for_seconds: Seconds | None = None
    model_timeout_seconds: Seconds = 600
    max_model_calls: Count = 200
    max_running: Count | None = None

    @model_validator(mode="after")
    def _has_one_store(self) -> Self:
        check_one_store(self.store, self.store_index)
        return self

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.model is None) == (self.factory is None):
            raise invalid('set either model = "provider:name" or factory = "module:name"')
        if self.factory and (self.model_options or self.system_prompt):
            raise invalid("a factory chooses its own model_options and system_prompt. Remove them")
        return self
