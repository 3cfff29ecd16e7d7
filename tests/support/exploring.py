"""The seed and the size of every random test. Both are fixed, unless `make explore` sets them."""

import os
import shlex

import pytest
from hypothesis import HealthCheck, settings

SEED = int(os.environ.get("EXPLORE_SEED", "1"))
# How many times the usual number of examples to try.
SCALE = int(os.environ.get("EXPLORE_SCALE", "1"))


@pytest.hookimpl(tryfirst=True)  # Hypothesis's own plugin then reads the option.
def pytest_configure(config):
    config.addinivalue_line("markers", "seeded: it uses SEED and SCALE, so `make explore` runs it")
    config.option.hypothesis_seed = config.option.hypothesis_seed or str(SEED)
    settings.register_profile(
        "seeded",
        max_examples=100 * SCALE,
        derandomize=False,  # On CI it is on by default, and would ignore the seed.
        database=None,
        deadline=None,
        print_blob=True,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    if "EXPLORE_SEED" not in os.environ:
        return
    terminalreporter.write_line(f"Explored with SEED={SEED} SCALE={SCALE}")
    for outcome in ("failed", "error"):
        for report in terminalreporter.stats.get(outcome, []):
            test = shlex.quote(f"ARGS={shlex.quote(report.nodeid)}")
            terminalreporter.write_line(f"To repeat: make explore SEED={SEED} SCALE={SCALE} {test}")
