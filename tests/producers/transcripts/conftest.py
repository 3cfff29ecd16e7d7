from tests.tasks.conftest import deploy, start

__all__ = ["deploy", "start"]
