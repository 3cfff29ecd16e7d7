"""Holdover's logger. It ignores structlog's global settings, which are the application's."""

import logging

import structlog

log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("holdover"),
    processors=[
        structlog.stdlib.filter_by_level,
        structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
    ],
    wrapper_class=structlog.stdlib.BoundLogger,
    context_class=dict,
).bind()

# What stdio servers write to stderr. While this is disabled, they share the process's own.
server_output = logging.getLogger("holdover.stdio")
server_output.disabled = True
