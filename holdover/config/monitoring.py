"""`[monitoring]`."""

from typing import Literal

from holdover.config.tables import Table


class MonitoringConfig(Table):
    log_format: Literal["text", "json"] = "text"
