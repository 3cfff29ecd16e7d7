"""`store_index`, at the top level or for one agent."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from holdover.config.tables import Count, Table, Text, invalid


class StoreIndexConfig(Table):
    embed: Text
    dims: Count | None = None
    fields: Annotated[list[Text], Field(min_length=1)] = ["$"]


def _table_or_false(given: Any) -> Any:
    """Used in place of a union type, which would report the errors of both its members."""
    if given is False or given is None:
        return given
    if not isinstance(given, dict | StoreIndexConfig):
        raise invalid('write a table such as { embed = "provider:model" }, or false')
    return StoreIndexConfig.model_validate(given)


StoreIndex = Annotated[StoreIndexConfig | Literal[False] | None, PlainValidator(_table_or_false)]


def check_one_store(store: str | None, store_index: StoreIndex) -> None:
    if store and store_index is not None:
        raise invalid(
            "store_index is for the ledger's store. Give your own store an index in its code"
        )
