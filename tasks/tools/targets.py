"""A server's tools, as the config wants them called."""

import re
from collections.abc import Sequence
from typing import Any

from mcp import types

from holdover.config import ServerConfig, ToolConfig
from holdover.digest import digest
from holdover.errors import ConfigError, suggest
from holdover.tasks.calls.target import Target
from holdover.tasks.tools.model_schemas import Unmendable, for_models, referred_to

_LONGEST_NAME = 64


def targets_of(server: str, settings: ServerConfig, tools: Sequence[types.Tool]) -> list[Target]:
    names = [tool.name for tool in tools]
    for name in settings.tools:
        if name not in names:  # A typo must not switch an approval off.
            raise ConfigError(
                f"The config has [servers.{server}.tools.{name}], but that server has no tool "
                f"{name!r}. {suggest(name, names)}"
            )
    # Of a tool that is listed twice, the first entry counts.
    once = [tool for at, tool in enumerate(tools) if names.index(tool.name) == at]
    return [target_of(server, settings.tool(tool.name), tool) for tool in once]


def model_name(server: str, tool: str) -> str:
    """`server__tool`. A name that providers would refuse is cleaned, shortened and given a hash."""
    name = f"{server}__{tool}"
    cleaned = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if cleaned == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{cleaned[: _LONGEST_NAME - 9]}_{digest(server, tool)[:8]}"


def target_of(server: str, policy: ToolConfig, tool: types.Tool) -> Target:
    hints = tool.annotations or types.ToolAnnotations()
    schema = _schema(server, tool, policy.idempotency_argument)
    return Target(
        name=model_name(server, tool.name),
        server=server,
        tool=tool.name,
        description=tool.description or "",
        make_schema=lambda: schema,
        reconciler=policy.reconcile,
        policy=policy,
        read_only_hint=bool(hints.read_only_hint),
        idempotent_hint=bool(hints.idempotent_hint),
    )


def _schema(server: str, tool: types.Tool, hidden: str | None) -> dict[str, Any]:
    """The server's schema without the `hidden` argument. An approver's edits must satisfy it."""
    schema: dict[str, Any] = dict(tool.input_schema)
    if not isinstance(schema.get("properties"), dict):
        schema["properties"] = {}
    if hidden is None:
        return schema
    try:
        arguments = for_models(schema)["properties"]
    except Unmendable:
        return schema  # The tool is left out.
    if hidden not in arguments:  # A key that the server ignores would make nothing safe.
        raise ConfigError(
            f"The idempotency_argument of {server}__{tool.name} is {hidden!r}, but the tool has no "
            f"such argument. {suggest(hidden, arguments)}"
        )
    return _without(hidden, schema, schema, ())


def _without(
    hidden: str, given: Any, root: dict[str, Any], followed: tuple[str, ...]
) -> dict[str, Any]:
    """The schema without an argument, which may be declared in alternatives or behind a `$ref`."""
    if not isinstance(given, dict):
        return {} if given else {"not": {}}
    schema: dict[str, Any] = dict(given)
    if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
        del schema["$ref"]
        target = _without(hidden, referred_to(reference, root), root, (*followed, reference))
        schema["allOf"] = [*schema.get("allOf", []), target]
    for key in ("allOf", "anyOf", "oneOf"):
        if isinstance(parts := schema.get(key), list):
            schema[key] = [_without(hidden, part, root, followed) for part in parts]
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {key: each for key, each in properties.items() if key != hidden}
    if isinstance(required := schema.get("required"), list):
        schema["required"] = [key for key in required if key != hidden]
    return schema
