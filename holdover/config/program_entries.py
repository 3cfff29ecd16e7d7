"""An entry of an `mcpServers` file that starts a program: its words, variables and paths."""

import os
import re
import shlex
from functools import partial
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from holdover.config.editor_variables import VARIABLE, EditorVariables, UnusableEntry
from holdover.config.environment import Environment

_BRIDGE = re.compile(r"(^|/)mcp-remote(@[^/]*)?$")
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_SHELL_OPERATOR = re.compile(r"&&?|\|\|?|;|\d?[<>].*")
_REFERENCE = re.compile(r"(?<!\$)\$\{(\w+)\}")


class ProgramEntry:
    """`folder` is what its relative paths start from, and `policy` is its table in the config."""

    def __init__(
        self, variables: EditorVariables, environment: Environment, folder: Path, policy: Any
    ) -> None:
        self._variables = variables
        self._environment = environment
        self._folder = folder
        self._overrides = policy["env"] if isinstance(policy.get("env"), dict) else {}
        self._env: dict[str, Any] = {}
        # All that the program's environment will hold, in the config's own notation.
        self._own: dict[str, Any] = {}

    def as_table(self, entry: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(env := entry.get("env") or {}, dict):
            raise UnusableEntry('has an "env" that is no object. Write {"NAME": "value"}.')
        if not isinstance(args := entry.get("args") or [], list):
            raise UnusableEntry('has "args" that are no list. Write ["--one", "two"].')
        self._env = self._variables.translated(env)
        table = {"env": self._env, "cwd": self._path(entry.get("cwd") or "")}
        stored = {}
        if entry.get("envFile"):
            table["env_file"] = self._path(entry["envFile"])
            stored = _read_env_file(_on_this_machine(str(table["env_file"])))
        self._own = stored | self._env | self._overrides
        self._environment.hide_secrets_in(self._own)
        words = [*self._words(entry["command"], str(table["cwd"])), *args]
        # Files that were written on Windows start npx through its shell.
        if len(words) > 2 and f"{words[0]} {words[1]}".lower() in ("cmd /c", "cmd.exe /c"):
            words = [*self._words(words[2], str(table["cwd"])), *words[3:]]
        command, *args = self._translated(words)
        return table | {"command": command, "args": args}

    def _path(self, written: Any) -> str:
        if not isinstance(written, str):
            raise UnusableEntry('has a "cwd" or an "envFile" that is no string.')
        path = _with_home(self._variables.translated(written))
        # A variable may hold a whole path.
        is_whole = _on_this_machine(path).startswith(("/", "${"))
        return path if is_whole else str(self._folder / path)

    def _words(self, command: Any, cwd: str) -> list[Any]:
        """Splits a whole command line, as Cursor allows, unless it is the path of a file."""
        if not isinstance(command, str):
            return command if isinstance(command, list) else [command]

        def is_file(written: str) -> bool:
            path = _on_this_machine(_with_home(self._variables.translated(written)))
            return os.path.isfile(os.path.join(_on_this_machine(cwd), path))

        guarded = VARIABLE.sub(lambda found: found[0].replace(" ", "\0"), command)
        if len(guarded.split()) < 2 or is_file(command):
            return [command.strip()]
        try:
            words = [word.replace("\0", " ") for word in shlex.split(guarded)]
        except ValueError:
            raise UnusableEntry('has a "command" with a quote that is not closed.') from None
        if re.match(r"\w+=", words[0]) or any(map(_SHELL_OPERATOR.fullmatch, words)):
            raise UnusableEntry(
                'has a "command" that needs a shell. Put its variables in "env" and its folder in '
                '"cwd", or write "command": "sh", "args": ["-c", "..."].'
            )
        return words

    def _translated(self, words: list[Any]) -> list[Any]:
        is_bridge = any(_BRIDGE.search(str(word)) for word in words)
        is_shell = os.path.basename(str(words[0])) in _SHELLS
        translated = []
        for before, word in zip(["", *map(str, words)], words, strict=False):
            if is_shell and re.fullmatch(r"-[a-z]*c", before):
                text = self._variables.translated(word, self._for_shell)
                # The shell's other forms, such as ${NAME:?}, are not the config's either.
                translated.append(re.sub(r"(?<!\$)\$\{(?=[A-Za-z_]\w*:?[-?])", "$${", str(text)))
                continue
            read = self._filled
            if before == "--header" or str(word).startswith("--header="):
                read = partial(self._for_header, is_bridge=is_bridge)
            translated.append(_with_home(self._variables.translated(word, read)))
        return translated

    def _is_own(self, found: re.Match[str]) -> bool:
        return found["source"] is None and found["name"] in self._own

    def _filled(self, found: re.Match[str]) -> str:
        if self._is_own(found) and (self._own[found["name"]] or found["default"] is None):
            return str(self._own[found["name"]])
        return self._variables.read(found)

    def _for_shell(self, found: re.Match[str]) -> str:
        return f"${found[0]}" if self._is_own(found) else self._variables.read(found)

    def _for_header(self, found: re.Match[str], *, is_bridge: bool) -> str:
        """mcp-remote fills headers in from its environment, which keeps secrets out of `ps`."""
        name = found["name"]
        if self._is_own(found) and self._own[name]:
            self._environment.hide(name, self._own[name])
            # An entry that only passes the worker's variable on is written for Claude Code.
            if is_bridge or self._own[name] != f"${{{name}}}":
                return f"$${{{name}}}"
        text = self._filled(found)
        return _REFERENCE.sub(self._passed_on, text) if is_bridge else text

    def _passed_on(self, reference: re.Match[str]) -> str:
        name = reference[1]
        while self._own.get(name, reference[0]) != reference[0]:
            name += "_"
        self._env[name] = self._own[name] = reference[0]
        return f"$${{{name}}}"


def _with_home(word: Any) -> Any:
    is_in_home = isinstance(word, str) and word.partition("/")[0] == "~"
    return os.path.expanduser(word) if is_in_home else word


def _on_this_machine(path: str) -> str:
    return _REFERENCE.sub(lambda found: os.environ.get(found[1], found[0]), path)


def _read_env_file(path: str) -> dict[str, str]:
    """Errors are ignored here. The process that starts the program reports them."""
    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except (OSError, ValueError):
        return {}
    return {name: value or "" for name, value in values.items()}
