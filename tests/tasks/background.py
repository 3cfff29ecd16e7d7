"""Runs an attempt while the test goes on."""


def in_background(project, id="job"):
    """The future of how the attempt ended."""
    return project.host.begin(id, "task")
