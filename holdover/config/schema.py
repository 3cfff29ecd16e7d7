"""Every key of `holdover.toml`, with its default."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    model_validator,
)
from pydantic_core import PydanticCustomError

from holdover.config.environment import Environment
from holdover.errors import NotFound, suggest


def _invalid(message: str) -> PydanticCustomError:
    return PydanticCustomError("config", "{message}", {"message": message})


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise _invalid("write a number, not true or false")
    return value


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name):
        raise _invalid(f"{name!r} may hold only letters, digits, dots, hyphens and underscores")
    return name


def _header_value(value: str) -> str:
    """A token that is read from a file ends in a newline. The value is a secret, and not shown."""
    if not re.fullmatch(r"[ -~]*", value := value.strip()):
        raise _invalid("a header may hold only printable ASCII, on one line")
    return value


Seconds = Annotated[float, Field(gt=0, le=10 * 365 * 86400), BeforeValidator(_not_a_switch)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_not_a_switch)]
Text = Annotated[str, Field(min_length=1)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise _invalid(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return given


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
    headers: dict[str, Annotated[str, AfterValidator(_header_value)]] = {}
    command: Text | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    mode: Literal["auto", "modern", "legacy"] = "auto"
    tools: dict[str, ToolConfig] = {}

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise _invalid('set either url = "https://..." or command = "..."')
        if self.url is not None and not self.url.lower().startswith(("http://", "https://", "${")):
            raise _invalid("url must begin with http:// or https://")
        for key, needs in {"headers": "url", "args": "command", "env": "command"}.items():
            if getattr(self, key) and getattr(self, needs) is None:
                raise _invalid(f"{key} goes with {needs}")
        return self

    def tool(self, name: str) -> ToolConfig:
        """A tool's own settings, over those of its server."""
        inherited = {key: getattr(self, key) for key in CallPolicy.model_fields}
        own = self.tools[name].model_dump(exclude_unset=True) if name in self.tools else {}
        return ToolConfig(**inherited | own)


class AgentConfig(Table):
    model: Text | None = None
    model_options: dict[str, Any] = {}
    system_prompt: str | None = None
    factory: Text | None = None
    servers: list[str] = []
    question_ttl_seconds: Seconds = 3 * 86400
    retry_for_seconds: Seconds | None = None
    model_timeout_seconds: Seconds = 600
    max_model_calls: Count = 200

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.model is None) == (self.factory is None):
            raise _invalid('set either model = "provider:name" or factory = "module:name"')
        if self.factory and (self.model_options or self.system_prompt):
            raise _invalid("a factory chooses its own model_options and system_prompt")
        return self


class Config(Table):
    database: str | None = None
    broker: str | None = None
    namespace: Annotated[str, AfterValidator(_plain_name)] = "holdover"
    lease_seconds: Annotated[Seconds, Field(ge=1)] = 15
    shutdown_seconds: Seconds = 25
    retry_for_seconds: Seconds = 900
    authorize: Text | None = None
    servers: dict[str, ServerConfig] = {}
    agents: dict[str, AgentConfig] = {}

    _path: Path = PrivateAttr()
    _environment: Environment = PrivateAttr()
    _scratch_folder: Path | None = None

    @model_validator(mode="after")
    def _agents_name_known_servers(self) -> Self:
        for agent, settings in self.agents.items():
            for name in settings.servers:
                if name not in self.servers:
                    raise _invalid(
                        f"agents.{agent} uses the server {name!r}, which has no [servers.{name}] "
                        f"table. {suggest(name, self.servers)}"
                    )
        return self

    @property
    def path(self) -> Path:
        return self._path

    @property
    def folder(self) -> Path:
        return self._path.parent

    @property
    def state_folder(self) -> Path:
        """Where the default database and the embedded broker keep their files."""
        return self._scratch_folder or self.folder / ".holdover"

    def on_scratch(self, folder: Path) -> Self:
        """The same agents and servers, on a ledger and a broker of their own in `folder`."""
        scratch = self.model_copy(update={"database": None, "broker": None})
        scratch._scratch_folder = folder
        scratch._environment = self._environment.without("database", "broker")
        return scratch

    @property
    def environment(self) -> Environment:
        return self._environment

    def require_top_level(self) -> None:
        """Raise if a key that every worker uses needs a variable that is unset."""
        for key in type(self).model_fields.keys() - {"agents", "servers"}:
            self.environment.require(key)

    def check_agent(self, name: str) -> None:
        if name not in self.agents:
            raise NotFound(f"{self.path} has no agent {name!r}. {suggest(name, self.agents)}")

    def agent(self, name: str) -> AgentConfig:
        """An agent's settings, for the process that will run it."""
        self.check_agent(name)
        self.environment.require("agents", name)
        return self.agents[name]

    def server(self, name: str) -> ServerConfig:
        """A server's settings, for the process that will connect to it."""
        self.environment.require("servers", name)
        return self.servers[name]
