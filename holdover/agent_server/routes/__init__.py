"""One module for each part of the API."""

from holdover.producers.web import path_names  # noqa: F401 - it registers `{id:name}`.
