"""Commands for the user to copy."""

import shlex

from holdover.config import Config
from holdover.config.loading import default_file
from holdover.producers.terminal.text import visible


def command_line(config: Config, command: str, *arguments: str, user: str | None = None) -> str:
    """A `holdover` command that reaches this config when it is pasted into this shell."""
    options = [] if user is None else ["--user", user]
    if config.path != default_file():
        options += ["--config", str(config.path)]
    if any(argument.startswith("-") for argument in arguments):
        options.append("--")
    # Options come first, which leaves the end of the line free for an answer's fields.
    return " ".join(map(quoted, ["holdover", command, *options, *arguments]))


def quoted(word: str) -> str:
    if visible(word) == word:
        return shlex.quote(word)
    # In $'...' a shell turns the escapes back into the characters.
    return "$'" + visible(word.replace("\\", "\\\\").replace("'", "\\'")) + "'"
