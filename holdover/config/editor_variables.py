"""The variables of an `mcpServers` file, as Claude Code, Cursor and VS Code read them."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A default may hold one more variable. `$${` is the config's way to write the text itself.
VARIABLE = re.compile(
    r"(?<!\$)\$\{(?:(?P<source>[A-Za-z]+):(?![-?+=\d]))?(?P<name>[A-Za-z_][\w.-]*|/|(?<=:)[^{}:]+)"
    r"(?::-(?P<default>(?:\$\{[^{}]*\}|[^}])*))?\}"
)
_NAME = re.compile(r"[A-Za-z_]\w*")
_OF_AN_OPEN_EDITOR = re.compile(r"(file|relativeFile)([A-Z]\w*)?|lineNumber|selectedText|execPath")


class UnusableEntry(Exception):
    """The message is printed after the server's name. It quotes no value, as any may be secret."""


@dataclass(frozen=True)
class EditorVariables:
    workspace: Path
    # The `default` of each of VS Code's `inputs` that has one.
    input_defaults: Mapping[str, str]

    def translated(self, value: Any, read: Callable[[re.Match[str]], str] | None = None) -> Any:
        """Fills in the editors' variables, or turns them into the config's own `${NAME}`."""
        if isinstance(value, dict):
            return {key: self.translated(item) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            return [self.translated(item) for item in value]
        if not isinstance(value, str):
            return json.dumps(value)
        return VARIABLE.sub(read or self.read, value)

    def read(self, found: re.Match[str]) -> str:
        source, name, default = found.groups()
        if source == "input":  # A worker has nobody to prompt.
            default = self.input_defaults.get(name, default)
            name = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII).upper()
        elif source is None and name in (known := self._predefined()):
            return known[name]
        elif source != "env" and (source or _OF_AN_OPEN_EDITOR.fullmatch(name)):
            shown = f"{source}:..." if source else name
            raise UnusableEntry(
                f"has ${{{shown}}}, which only an editor can fill in. "
                "Write the value, or ${env:NAME}."
            )
        if not _NAME.fullmatch(name):
            raise UnusableEntry(
                "names a variable with more than letters, digits and _. "
                "For a default, write ${NAME:-default}."
            )
        if default is not None and not os.environ.get(name):
            return str(self.translated(default))
        return f"${{{name}}}"

    def _predefined(self) -> dict[str, str]:
        folders = ("workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR")
        return dict.fromkeys(folders, str(self.workspace)) | {
            "workspaceFolderBasename": self.workspace.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
