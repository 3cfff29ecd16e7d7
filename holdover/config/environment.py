"""Fills in `${NAME}` in a config's strings, and redacts those values from other text."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from holdover.errors import ConfigError

KeyPath = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(:?[-?][^}]*)?\}")
# Shorter values, such as a port or "true", are no secrets and would garble messages.
SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|pass|auth|authorization|_pat)$", re.IGNORECASE
)
_LONGEST_MESSAGE = 1400
LONGEST_TRACEBACK = 12_000


class Environment:
    """An unset variable is an error only for a process that uses the key which names it."""

    def __init__(self) -> None:
        self._unset: dict[KeyPath, str] = {}
        # The name to show for each value.
        self._used: dict[str, str] = {}
        self.filled_in: list[KeyPath] = []
        self.names_read: set[str] = set()
        # More variables, for the names that the process lacks.
        self.fallback: Callable[[], Mapping[str, str]] = dict

    def expand(self, value: Any, path: KeyPath = ()) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda match: self._read(match, path), value)
        return value

    def without(self, *keys: str) -> "Environment":
        """A copy that requires nothing for these top-level keys."""
        rest = Environment()
        rest._used, rest.filled_in, rest.names_read = self._used, self.filled_in, self.names_read
        rest._unset = {path: name for path, name in self._unset.items() if path[0] not in keys}
        return rest

    def also_hiding(self, names_by_value: Mapping[str, str]) -> "Environment":
        """A copy that redacts these values too."""
        other = self.without()
        other._used = {**self._used, **names_by_value}
        return other

    def secrets(self) -> dict[str, str]:
        """The lines that `redact` takes out, with the name that it shows for each."""
        lines = (
            (line.strip(), name)
            for value, name in self._used.items()
            for line in value.splitlines()
        )
        return {line: name for line, name in lines if len(line) >= SHORTEST_SECRET}

    def is_unset(self, path: KeyPath) -> bool:
        return path in self._unset

    def require(self, *prefix: str | int) -> None:
        """Raise if a key at or below `prefix` needs a variable that is unset."""
        for path, name in self._unset.items():
            if path[: len(prefix)] == prefix:
                raise ConfigError(
                    f"The config's {dotted(path)} needs the environment variable {name}, "
                    f"which is not set. Set it for this process: export {name}=..."
                )

    def hide(self, name: str, value: Any) -> None:
        """Also redact a secret that is written out in a file, and not read from a variable."""
        if isinstance(value, str) and not _VARIABLE.search(value):
            for form in (value, re.sub(r"^(Bearer|Basic) ", "", value)):
                self._used.setdefault(form, name)

    def hide_secrets_in(self, values: Mapping[str, Any]) -> None:
        """`hide`, for the variables or headers whose names say that they are secrets."""
        for name, value in values.items():
            if _SECRET_NAME.search(name):
                self.hide(name, value)

    def redact(self, text: str) -> str:
        """`text` with the variables' values taken out, for messages that are logged or stored."""
        return _replaced(text, self.secret_forms())

    def secret_forms(self) -> dict[str, str]:
        """Each way in which a value may be written, and what to show in its place."""
        forms: dict[str, str] = {}
        for value, name in sorted(self._used.items(), key=lambda item: -len(item[0])):
            # A traceback may indent each line of a value.
            parts = [part.strip() for part in (value, *value.splitlines())]
            for part in (part for part in parts if len(part) >= SHORTEST_SECRET):
                for form in (part, repr(part)[1:-1], quote(part, safe="")):
                    forms.setdefault(form, f"${{{name}}}")
        return forms

    def redact_within(self, value: Any) -> Any:
        """`redact`, for each text in a JSON value."""
        return _replaced_within(value, self.secret_forms()) if self._used else value

    def for_record(self, message: str, longest: int = _LONGEST_MESSAGE) -> str:
        """Redacts and then shortens. In the other order, half of a secret could remain."""
        message, half = self.redact(message), longest // 2
        if len(message) <= longest:
            return message
        return f"{message[:half]} ... {message[-half:]}"

    def _read(self, match: re.Match[str], path: KeyPath) -> str:
        escaped, name, modifier = match.groups()
        if escaped:
            return match[0][1:]
        if modifier:
            # What follows the operator may be a secret.
            shown = f"${{{name}{modifier[: 2 if modifier[0] == ':' else 1]}...}}"
            raise ConfigError(
                f"The config's {dotted(path)} has {shown}, but only ${{{name}}} is read. "
                f"To keep the text as it is, write ${shown}."
            )
        self.filled_in.append(path)
        self.names_read.add(name)
        if (value := os.environ.get(name)) is None and (value := self.fallback().get(name)) is None:
            self._unset[path] = name
            return match[0]
        self._used[value] = name
        return value


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def _replaced(text: str, forms: Mapping[str, str]) -> str:
    for form, shown in forms.items():
        text = text.replace(form, shown)
    return text


def _replaced_within(value: Any, forms: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {
            _replaced_within(key, forms): _replaced_within(item, forms)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_replaced_within(item, forms) for item in value]
    return _replaced(value, forms) if isinstance(value, str) else value
