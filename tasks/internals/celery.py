"""Celery's private names. Its public `current_app` would make an app if there is none."""

from typing import Any

from holdover.library_check import private_names_of

with private_names_of("celery"):
    from celery import _state

    _state.default_app, _state._tls.current_app  # noqa: B018


def default_app() -> Any:
    """The app of each thread that has none of its own, or None."""
    return _state.default_app


def app_of_this_thread() -> Any:
    return _state._tls.current_app
