"""Puts one JSON schema within another."""

from typing import Any


def moved(schema: Any, root: str) -> Any:
    """The schema with its local references adjusted to its new place."""
    if isinstance(schema, list):
        return [moved(each, root) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: moved(each, root) for key, each in schema.items()}
    if isinstance(reference := schema.get("$ref"), str) and reference.partition("/")[0] == "#":
        copy["$ref"] = root + reference[1:]
    return copy
