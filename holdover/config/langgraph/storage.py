"""`store` and `checkpointer` in `langgraph.json`."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from holdover.config.langgraph.sections import Section, rebased
from holdover.config.tables import Count, Text

Minutes = Annotated[float, Field(gt=0, le=100 * 365 * 1440)]


class Index(Section):
    embed: Annotated[Text, AfterValidator(rebased)]
    dims: Count | None = None
    fields: list[Text] = []


class ItemTtl(Section):
    # An item is gone when its time is up, whenever it is swept.
    ignored = ("sweep_interval_minutes",)

    default_ttl: Minutes | None = None
    refresh_on_read: bool = True


class Store(Section):
    refused: ClassVar = {"path": 'Name your store in holdover.toml: store = "./file.py:name"'}

    index: Index | None = None
    ttl: ItemTtl | None = None


class ThreadTtl(Section):
    strategy: Literal["delete", "keep_latest"] = "delete"
    default_ttl: Minutes | None = None
    sweep_interval_minutes: Minutes = 5
    sweep_limit: Count = 1000


class Checkpointer(Section):
    refused: ClassVar = dict.fromkeys(
        ("backend", "path", "serde"),
        "It keeps checkpoints in its own ledger, beside the record of tool calls. Remove the key",
    )

    ttl: ThreadTtl | None = None
