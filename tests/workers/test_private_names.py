import subprocess
import sys

import pytest

from tests.support.processes import until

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


def test_a_worker_refuses_an_unfit_library_at_its_start(project):
    change = "from langgraph.pregel import _retry; del _retry._reset_interrupt_counter"
    (project.folder / "unfit.py").write_text(f"{change}\nfrom holdover.cli import main\nmain()")
    worker = project.spawn("worker", "unfit", "worker")
    until(lambda: "pip install 'langgraph<1.4," in worker.output, "the refusal")
    assert "Traceback" not in worker.output
