"""`holdover.toml`: where it is, what it may say, and the code that it names."""

from holdover.config.agents import AgentConfig
from holdover.config.langgraph.project import LanggraphProject
from holdover.config.loading import CONFIG_VARIABLE, FILE_NAME, load_config, parse_config
from holdover.config.schema import Config
from holdover.config.servers import ServerConfig, ToolConfig

__all__ = [
    "CONFIG_VARIABLE",
    "FILE_NAME",
    "AgentConfig",
    "Config",
    "LanggraphProject",
    "ServerConfig",
    "ToolConfig",
    "load_config",
    "parse_config",
]
