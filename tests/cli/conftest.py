from tests.cli.fixtures import fake_worker, folder, on_terminal, run, spawn  # noqa: F401
