"""`[monitoring]`."""

from typing import Annotated, Literal

from pydantic import Field

from holdover.config.tables import Count, Table, Text


class MonitoringConfig(Table):
    log_format: Literal["text", "json"] = "text"
    # For /health, /ready and /metrics. With none, they are not served.
    port: Annotated[Count, Field(le=65535)] | None = None
    address: Text = "127.0.0.1"
