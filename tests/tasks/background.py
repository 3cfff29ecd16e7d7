"""Runs an attempt while the test goes on."""


def start_attempt(project, id="job"):
    """The future of how the attempt ended."""
    return project.host.begin(id, "task")
