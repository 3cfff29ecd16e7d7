"""`servers_file`: an `mcpServers` file, as desktop clients and editors write it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from holdover.config.editor_variables import EditorVariables, UnusableEntry
from holdover.config.environment import Environment
from holdover.config.files import reading
from holdover.config.program_entries import ProgramEntry
from holdover.config.servers import ADDRESSES
from holdover.errors import ConfigError, suggest

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_URL_KEYS = {"url": "url", "serverUrl": "url", "httpUrl": "url", "headers": "headers"}
_EDITOR_FOLDERS = (".vscode", ".cursor")


def with_servers_file(
    tables: Mapping[str, Any], config_file: Path, environment: Environment
) -> dict[str, Any]:
    """Adds to `tables` the file's address for each server that they name without one.

    The file's other entries are ignored, so that what only another client understands does no harm.
    """
    name, own = tables.get("servers_file"), tables.get("servers", {})
    if not (name and isinstance(name, str) and isinstance(own, dict)):
        return dict(tables)
    name = environment.expand(name, ("servers_file",))
    environment.require("servers_file")
    file = Path(os.path.normpath(config_file.parent / os.path.expanduser(name)))
    document = _read(file)
    entries, servers = _entries(document, file), dict(own)
    workspace = file.parents[1 if file.parent.name in _EDITOR_FOLDERS else 0]
    variables = EditorVariables(workspace, _input_defaults(document))
    # A client starts a project's servers in that project. A user's own file names no project.
    is_of_project = file.parent.name in _EDITOR_FOLDERS or file.name == ".mcp.json"
    is_of_project &= workspace != Path(os.path.expanduser("~"))
    folder = workspace if is_of_project else config_file.parent.absolute()
    for server in dict.fromkeys([*own, *_used_by_agents(tables)]):
        table = own.get(server, {})
        if not isinstance(table, dict) or table.keys() & set(ADDRESSES):
            continue
        if not isinstance(entry := entries.get(server), dict):
            raise ConfigError(
                f"{config_file} names the server {server!r}, which has no address there and is "
                f"not in {file}. {suggest(server, entries)}"
            )
        if entry.get("disabled") in (True, "true") or entry.get("enabled") in (False, "false"):
            raise ConfigError(f"{config_file} names the server {server!r}, which {file} disables.")
        try:
            if entry.get("command"):
                address = ProgramEntry(variables, environment, folder, table).as_table(entry)
            else:
                address = variables.translated(_remote_table(entry))
                if isinstance(headers := address.get("headers"), dict):
                    environment.hide_secrets_in(headers)
        except UnusableEntry as fault:
            raise ConfigError(f"{file}: the server {server!r} {fault}") from None
        servers[server] = _overlaid(address, table)
    return {**tables, "servers": servers}


def _read(file: Path) -> Any:
    with reading(file, "the servers_file"):
        data = file.read_bytes()
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
        for extra in (_COMMENT, _TRAILING_COMMA):  # VS Code allows both.
            text = extra.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
        return json.loads(text)


def _entries(document: Any, file: Path) -> dict[str, Any]:
    match document:
        case {"mcpServers": {**found}} | {"servers": {**found}} | {"mcp": {"servers": {**found}}}:
            return {str(name): entry for name, entry in found.items()}
    raise ConfigError(f'{file} has no "mcpServers" or "servers" object. Name another servers_file.')


def _input_defaults(document: dict[str, Any]) -> dict[str, str]:
    match document:
        case {"inputs": [*inputs]} | {"mcp": {"inputs": [*inputs]}}:
            described = (each for each in inputs if isinstance(each, dict) and "default" in each)
            return {str(each.get("id")): each["default"] for each in described}
    return {}


def _used_by_agents(tables: Mapping[str, Any]) -> list[str]:
    """The names of the agents' servers, from tables that have not been validated yet."""
    agents = tables.get("agents")
    names: list[object] = []
    for agent in agents.values() if isinstance(agents, dict) else ():
        if isinstance(agent, dict) and isinstance(agent.get("servers"), list):
            names += agent["servers"]
    return [name for name in names if isinstance(name, str) and "${" not in name]


def _remote_table(entry: dict[str, Any]) -> dict[str, Any]:
    table = {ours: entry[key] for key, ours in _URL_KEYS.items() if entry.get(key) is not None}
    if "url" in table:
        if kind := entry.get("type") or entry.get("transport"):
            table["transport"] = "http" if "http" in str(kind).lower() else kind
        if isinstance(token := entry.get("auth"), str) and token != "oauth":
            table = _overlaid({"headers": {"Authorization": f"Bearer {token}"}}, table)
    return table


def _overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = under | over
    for key in ("env", "headers"):
        if isinstance(under.get(key), dict) and isinstance(over.get(key), dict):
            fold = str.lower if key == "headers" else str
            replaced = {fold(name) for name in over[key]}
            merged[key] = {k: v for k, v in under[key].items() if fold(k) not in replaced}
            merged[key] |= over[key]
    return merged
