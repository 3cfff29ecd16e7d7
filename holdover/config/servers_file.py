"""`servers_file`: an `mcpServers` file, as desktop clients and editors write it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from holdover.config.environment import Environment
from holdover.config.servers import ADDRESSES
from holdover.errors import ConfigError, suggest

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_VARIABLE = re.compile(r"\$\{(?:(env|input):)?([\w./-]+)(?::-([^}]*))?\}")
_COMMAND_KEYS = {"command": "command", "args": "args", "env": "env", "cwd": "cwd"}
_KEYS = {
    "command": _COMMAND_KEYS | {"envFile": "env_file"},
    "url": {"url": "url", "serverUrl": "url", "httpUrl": "url", "headers": "headers"},
}


def with_servers_file(tables: Mapping[str, Any], config_file: Path) -> dict[str, Any]:
    """`tables`, with the address of each server that they name and leave to the file.

    Other entries are passed over, so that what only another client understands does no harm.
    """
    name, own = tables.get("servers_file"), tables.get("servers", {})
    if not (name and isinstance(name, str) and isinstance(own, dict)):
        return dict(tables)
    environment = Environment()
    name = environment.expand(name, ("servers_file",))
    environment.require()
    file = config_file.parent / os.path.expanduser(name)
    entries, servers = _entries(file), dict(own)
    for server in dict.fromkeys([*own, *_used_by_agents(tables)]):
        table = own.get(server, {})
        if not isinstance(table, dict) or table.keys() & set(ADDRESSES):
            continue
        if not isinstance(entry := entries.get(server), dict):
            raise ConfigError(
                f"{config_file} names the server {server!r}, which has no address there and is "
                f"not in {file}. {suggest(server, entries)}"
            )
        if entry.get("disabled") is True:
            raise ConfigError(f"{config_file} names the server {server!r}, which {file} disables.")
        servers[server] = _overlaid(_translated(_as_table(entry), file), table)
    return {**tables, "servers": servers}


def _entries(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        for extra in (_COMMENT, _TRAILING_COMMA):  # VS Code allows both.
            text = extra.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
        document = json.loads(text)
    except OSError as error:
        raise ConfigError(f"Cannot read the servers_file {file}: {error.strerror}.") from None
    except ValueError as error:
        raise ConfigError(f"{file} is not valid JSON: {error}. Mend that line.") from None
    match document:
        case {"mcpServers": {**found}} | {"servers": {**found}} | {"mcp": {"servers": {**found}}}:
            return {str(name): entry for name, entry in found.items()}
    raise ConfigError(f'{file} has no "mcpServers" or "servers" object. Name another servers_file.')


def _used_by_agents(tables: Mapping[str, Any]) -> list[str]:
    """The tables have not been validated yet."""
    agents = tables.get("agents")
    names: list[object] = []
    for agent in agents.values() if isinstance(agents, dict) else ():
        if isinstance(agent, dict) and isinstance(agent.get("servers"), list):
            names += agent["servers"]
    return [name for name in names if isinstance(name, str) and "${" not in name]


def _as_table(entry: dict[str, Any]) -> dict[str, Any]:
    keys = _KEYS["command" if entry.get("command") else "url"]
    table = {ours: entry[theirs] for theirs, ours in keys.items() if entry.get(theirs) is not None}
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


def _translated(value: Any, file: Path) -> Any:
    """With the editors' variables filled in, or turned into the config's own `${NAME}`."""
    if isinstance(value, dict):
        return {key: _translated(item, file) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_translated(item, file) for item in value]
    if not isinstance(value, str):
        return json.dumps(value)
    return _VARIABLE.sub(lambda found: _variable(found, file), value)


def _variable(found: re.Match[str], file: Path) -> str:
    source, name, default = found.groups()
    if source == "input":  # A worker has nobody to prompt.
        name = re.sub(r"\W", "_", name).upper()
    elif source is None:
        workspace = file.parents[1 if file.parent.name in (".vscode", ".cursor") else 0]
        known = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        if name in known:
            return known[name]
    return default if default is not None and not os.environ.get(name) else f"${{{name}}}"
