"""Makes the application's own Celery app the current one on every thread that runs its code.

Celery makes a new app current only on the thread that made it. On any other, a `shared_task` would
go to a default app, and so to a broker that nobody reads.
"""

import functools
import threading
from typing import Any

from celery import Celery

from holdover.tasks.internals.celery import app_of_this_thread, default_app

_shared: Any = None


@functools.cache
def install() -> None:
    set_current = Celery.set_current

    @functools.wraps(set_current)
    def set_current_and_share(app: Any) -> None:
        set_current(app)
        _share(app)

    Celery.set_current = set_current_and_share
    if (made_earlier := app_of_this_thread()) is not None:
        _share(made_earlier)


def _share(app: Any) -> None:
    """Makes the app the default, unless the application has chosen a default itself.

    Of the apps that imports make, the last one wins. An app that a job makes replaces no other.
    """
    global _shared
    default = default_app()
    is_celerys_own = default is None or (default.main == "default" and not default.set_as_current)
    is_importing = threading.current_thread() is threading.main_thread()
    if is_celerys_own or (is_importing and default is _shared):
        _shared = app
        app.set_default()
