"""`[servers.NAME]` and its tools."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    model_validator,
)

from holdover.config.tables import Seconds, Table, Text, invalid

ADDRESSES = ("url", "command", "target")
_GOES_WITH = {
    "headers": "url",
    "transport": "url",
    "args": "command",
    "env": "command",
    "env_file": "command",
    "cwd": "command",
}


def _header_value(value: str) -> str:
    """A token that is read from a file ends in a newline. The value is a secret, and not shown."""
    if not re.fullmatch(r"[ -~]*", value := value.strip()):
        raise invalid("a header may hold only printable ASCII, on one line")
    return value


class CallPolicy(Table):
    """What a server may set for all its tools, and a tool for itself."""

    timeout_seconds: Seconds = 120
    approval: bool = False
    approvers: list[str] = []
    repeatable: bool | None = None


class ToolConfig(CallPolicy):
    reconcile: Text | None = None
    idempotency_argument: Text | None = None


class ServerConfig(CallPolicy):
    url: str | None = None
    transport: Literal["http", "sse"] | None = None
    headers: dict[str, Annotated[str, AfterValidator(_header_value)]] = {}
    command: Text | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    env_file: Text | None = None
    cwd: Text | None = None
    target: Text | None = None
    mode: Literal["auto", "modern", "legacy"] = "auto"
    tools: dict[str, ToolConfig] = {}

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if sum(getattr(self, key) is not None for key in ADDRESSES) != 1:
            raise invalid(
                'set either url = "https://..." or command = "..." or target = "module:name"'
            )
        if self.url is not None and not self.url.lower().startswith(("http://", "https://", "${")):
            raise invalid("url must begin with http:// or https://")
        for key, needs in _GOES_WITH.items():
            if getattr(self, key) and getattr(self, needs) is None:
                raise invalid(f"{key} goes with {needs}")
        return self

    def tool(self, name: str) -> ToolConfig:
        """A tool's own settings, over those of its server."""
        inherited = {key: getattr(self, key) for key in CallPolicy.model_fields}
        own = self.tools[name].model_dump(exclude_unset=True) if name in self.tools else {}
        return ToolConfig(**inherited | own)
