"""The process that hosts attempts. `celery -A holdover.workers worker` finds `app` here."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "app":
        raise AttributeError(f"module 'holdover.workers' has no attribute {name!r}")
    from holdover.config import load_config
    from holdover.errors import HoldoverError

    try:
        # This import refuses an unsupported version of a library.
        from holdover.workers.celery.app import worker_app

        globals()["app"] = app = worker_app(load_config())
    except HoldoverError as error:
        sys.exit(str(error))
    return app
