"""`[servers.NAME]` and its tools."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from holdover.config.tables import Count, Seconds, Table, Text, invalid

ADDRESSES = ("url", "command", "target")
_CREDENTIALS = ("token_provider", "client_credentials", "oauth")
_GOES_WITH = {
    "headers": "url",
    "transport": "url",
    "token_provider": "url",
    "client_credentials": "url",
    "oauth": "url",
    "allow_http": "url",
    "args": "command",
    "env": "command",
    "env_file": "command",
    "cwd": "command",
}


def _header_value(value: str) -> str:
    """Strips the newline of a token that came from a file. The error never shows the value."""
    if not re.fullmatch(r"[ -~]*", value := value.strip()):
        raise invalid("a header may hold only printable ASCII, on one line")
    return value


class CallPolicy(Table):
    """What a server may set for all its tools, and a tool for itself."""

    timeout_seconds: Seconds = 120
    approval: bool | None = None
    approvers: list[str] = []
    repeatable: bool | None = None


class ToolConfig(CallPolicy):
    reconcile: Text | None = None
    idempotency_argument: Text | None = None

    @property
    def needs_approval(self) -> bool:
        return bool(self.approvers) if self.approval is None else self.approval

    @property
    def has_timeout(self) -> bool:
        """A local tool is cut off only if its policy sets `timeout_seconds`."""
        return "timeout_seconds" in self.model_fields_set


def overridden(general: dict[str, Any], specific: dict[str, Any]) -> dict[str, Any]:
    """Merges key by key. Naming approvers also overrides a more general `approval = false`."""
    return general | ({"approval": None} if specific.get("approvers") else {}) | specific


class ClientCredentialsConfig(Table):
    issuer: Text
    client_id: Text
    client_secret: Text = Field(repr=False)
    scopes: list[str] = []
    resource: Text | None = None


class OAuthConfig(Table):
    """Without `client_id`, Holdover shows its metadata document, or else registers itself."""

    issuer: Text | None = None
    client_id: Text | None = None
    client_secret: Text | None = Field(None, repr=False)
    metadata_document: bool = True
    scopes: list[str] | None = None
    resource: Text | None = None

    @model_validator(mode="after")
    def _names_a_whole_client(self) -> Self:
        if self.client_secret and not self.client_id:
            raise invalid("client_secret goes with client_id")
        if self.client_id and not self.issuer:  # Or the MCP server would pick who gets it.
            raise invalid("client_id needs the issuer that it is registered with")
        return self


class ServerConfig(CallPolicy):
    url: str | None = None
    transport: Literal["http", "sse"] | None = None
    headers: dict[str, Annotated[str, AfterValidator(_header_value)]] = {}
    token_provider: Text | None = None
    client_credentials: ClientCredentialsConfig | None = None
    oauth: OAuthConfig | None = None
    allow_http: bool = False
    command: Text | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    env_file: Text | None = None
    cwd: Text | None = None
    target: Text | None = None
    mode: Literal["auto", "modern", "legacy"] = "auto"
    max_calls: Count | None = None
    sessions: Literal["thread", "shared"] = "thread"
    max_sessions: Count | None = None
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

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        given = [key for key in _CREDENTIALS if getattr(self, key) is not None]
        if any(name.lower() == "authorization" for name in self.headers):
            given.append("an Authorization header")
        if len(given) > 1:
            raise invalid(f"set either {given[0]} or {given[1]}")
        return self

    @property
    def is_per_user(self) -> bool:
        return self.token_provider is not None or self.oauth is not None

    @property
    def most_sessions(self) -> int:
        """The default is lower without a URL, as each session may then be a process."""
        return self.max_sessions or (128 if self.url else 8)

    def tool(self, name: str) -> ToolConfig:
        """A tool's own settings, over those of its server."""
        inherited = {key: getattr(self, key) for key in CallPolicy.model_fields}
        own = self.tools[name].model_dump(exclude_unset=True) if name in self.tools else {}
        return ToolConfig(**overridden(inherited, own))
