"""A config's agents and servers, on a ledger and a broker of their own."""

from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr

from holdover.config import Config
from holdover.errors import ConfigError

_DROPPED = ("database", "broker", "schedules", "webhooks", "notifications", "celery", "monitoring")


class ScratchConfig(Config):
    _state_folder: Path = PrivateAttr()

    @classmethod
    def of(cls, config: Config, folder: Path) -> Self:
        kept: dict[str, Any] = {key: value for key, value in config if key not in _DROPPED}
        scratch = cls.model_construct(**kept)
        scratch._path, scratch._state_folder = config.path, folder
        scratch._environment = config.environment.without(*_DROPPED)
        scratch._langgraph = config.langgraph
        return scratch

    @property
    def state_folder(self) -> Path:
        return self._state_folder

    def require_tokens(self, server: str) -> None:
        raise ConfigError(
            f"The MCP server {server!r} needs its user's OAuth consent, which the ledger of a "
            "drill or a test does not hold. Use a config that gives it a token_provider."
        )
