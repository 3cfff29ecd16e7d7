import subprocess
import sys

import pytest

_KOMBU, _CELERY = "holdover.broker.kombu_private", "holdover.workers.celery.celery_private"


@pytest.mark.parametrize(
    ("library", "change", "module"),
    [
        ("kombu", "import kombu; del kombu.Consumer._receive_callback", _KOMBU),
        ("celery", "from celery.app import trace; trace.fast_trace_task = lambda it: 0", _CELERY),
    ],
)
def test_a_library_whose_internals_differ_is_refused_with_advice(library, change, module):
    code = f"{change}\nimport {module}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"ConfigError: Holdover cannot work with {library} " in done.stderr
    assert f"pip install '{library}" in done.stderr
