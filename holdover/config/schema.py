"""The top level of `holdover.toml`."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    model_validator,
)

from holdover.config.addresses import WebAddress
from holdover.config.agents import AgentConfig
from holdover.config.environment import Environment
from holdover.config.langgraph.project import LanggraphProject
from holdover.config.monitoring import MonitoringConfig
from holdover.config.notifications import NotificationConfig
from holdover.config.oidc import OidcConfig
from holdover.config.schedules import ScheduleConfig
from holdover.config.servers import ServerConfig
from holdover.config.store import StoreIndex, check_one_store
from holdover.config.tables import Count, Seconds, Table, Text, invalid
from holdover.config.user_limits import UserLimitsConfig
from holdover.config.webhooks import WebhookConfig
from holdover.errors import NotFound, suggest


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name):
        raise invalid(f"{name!r} may hold only letters, digits, dots, hyphens and underscores")
    return name


def _origin(address: str) -> str:
    if (
        not re.fullmatch(r"https?://[^/?#@\s]+", address := address.rstrip("/"))
        and "${" not in address
    ):
        raise invalid('write it as "https://HOST", with no path')
    return address


INBOX_PORT = 8470
# Where the clients of `langgraph dev` look for their server.
AGENT_SERVER_PORT = 2024
# In the state folder: the port that `holdover serve` last took, if there is no public_url.
PORT_FILE = "port"

# With its tick, the name must fit in an operation ID.
_ScheduleName = Annotated[str, Field(max_length=200), AfterValidator(_plain_name)]


class Config(Table):
    database: str | None = None
    broker: str | None = None
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    namespace: Annotated[str, AfterValidator(_plain_name)] = "holdover"
    lease_seconds: Annotated[Seconds, Field(ge=1)] = 15
    shutdown_seconds: Seconds = 25
    retry_for_seconds: Seconds = 900
    max_running_per_user: Count | None = None
    user_limits: UserLimitsConfig = UserLimitsConfig()
    retention_days: Annotated[Seconds, Field(le=36500)] | None = None
    authorize: Text | None = None
    token_keys: list[Text] = Field([], repr=False)
    store: Text | None = None
    store_index: StoreIndex = None
    langgraph_file: Text | None = None
    run_webhooks: list[WebAddress] = []
    servers_file: Text | None = None
    servers: dict[str, ServerConfig] = {}
    agents: dict[str, AgentConfig] = {}
    schedules: dict[_ScheduleName, ScheduleConfig] = {}
    webhooks: dict[Annotated[str, AfterValidator(_plain_name)], WebhookConfig] = {}
    notifications: dict[Annotated[str, AfterValidator(_plain_name)], NotificationConfig] = {}
    oidc: OidcConfig | None = None
    celery: dict[str, Any] = Field({}, repr=False)
    monitoring: MonitoringConfig = MonitoringConfig()

    _path: Path = PrivateAttr()
    _environment: Environment = PrivateAttr()
    _langgraph: LanggraphProject | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _has_one_store(self) -> Self:
        check_one_store(self.store, self.store_index)
        return self

    @model_validator(mode="after")
    def _agents_name_known_servers_and_agents(self) -> Self:
        for agent, settings in self.agents.items():
            for name in settings.agents:
                if name not in self.agents:
                    raise invalid(
                        f"agents.{agent} hands work to {name!r}, which has no [agents.{name}] "
                        f"table. {suggest(name, self.agents)}"
                    )
            for name in settings.servers:
                if name not in self.servers:
                    raise invalid(
                        f"agents.{agent} uses the server {name!r}, which has no [servers.{name}] "
                        f"table. {suggest(name, self.servers)}"
                    )
        return self

    @model_validator(mode="after")
    def _schedules_name_known_agents(self) -> Self:
        for name, schedule in self.schedules.items():
            if schedule.agent not in self.agents:
                raise invalid(
                    f"schedules.{name} is for the agent {schedule.agent!r}, which has no "
                    f"[agents.{schedule.agent}] table. {suggest(schedule.agent, self.agents)}"
                )
        return self

    @model_validator(mode="after")
    def _notifications_have_a_link(self) -> Self:
        if self.notifications and not self.public_url:
            raise invalid(
                "notifications send a link, so they need to know where people reach the inbox. "
                'Set public_url = "https://HOST" at the top of the file'
            )
        return self

    @property
    def path(self) -> Path:
        return self._path

    @property
    def folder(self) -> Path:
        return self._path.parent

    @property
    def langgraph(self) -> LanggraphProject | None:
        """What `langgraph_file` says."""
        return self._langgraph

    @property
    def development_variables(self) -> dict[str, str]:
        """The project's variables that override the shell's under `up` and `drill`.

        `langgraph dev` overrides them too. A variable that the config reads keeps the shell's
        value, so that all commands agree on the config.
        """
        variables = self.langgraph.variables if self.langgraph else {}
        kept = self.environment.names_read & os.environ.keys()
        return {name: value for name, value in variables.items() if name not in kept}

    @property
    def default_port(self) -> int:
        """Where `holdover serve` listens, unless it is given a port."""
        return AGENT_SERVER_PORT if self.langgraph else INBOX_PORT

    @property
    def public_address(self) -> str:
        """Where people reach `holdover serve`."""
        self.environment.require("public_url")
        if self.public_url:
            return self.public_url
        file = self.state_folder / PORT_FILE
        return f"http://127.0.0.1:{file.read_text() if file.exists() else self.default_port}"

    @property
    def state_folder(self) -> Path:
        """Where the default database and the embedded broker keep their files."""
        return self.folder / ".holdover"

    @property
    def environment(self) -> Environment:
        return self._environment

    def require_top_level(self) -> None:
        """Raise if a key that every worker uses needs a variable that is unset."""
        for key in type(self).model_fields.keys() - {"agents", "oidc", "servers"}:
            self.environment.require(key)

    def require_tokens(self, server: str) -> None:
        """Does nothing here. A scratch config raises, as its ledger holds no OAuth tokens."""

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
