"""Holdover's one logger: `log.warning("worker lost", jobs=3)`.

It writes to the standard logger "holdover" and configures nothing. structlog only formats, in
`log_format`: it is slow to load, and its global settings are the application's.
"""

import logging
from typing import Any


class Entry(dict[str, Any]):
    """The message of a record that has fields. Its text is under "event"."""


class Logger(logging.LoggerAdapter[logging.Logger]):
    """Takes each keyword but `exc_info` as a field."""

    def bind(self, **fields: Any) -> "Logger":
        """A logger that adds these fields to each record."""
        return Logger(self.logger, {**(self.extra or {}), **fields})

    def log(self, level: int, msg: object, *args: object, **keywords: Any) -> None:
        if not self.isEnabledFor(level):
            return
        exc_info = keywords.pop("exc_info", None)
        if fields := {**(self.extra or {}), **keywords}:
            msg, args = Entry(fields, event=str(msg) % args if args else msg), ()
        self.logger.log(level, msg, *args, exc_info=exc_info, stacklevel=2)


log = Logger(logging.getLogger("holdover"))

# What stdio servers write to stderr. While this is disabled, they share the process's own.
server_output = logging.getLogger("holdover.stdio")
server_output.disabled = True
