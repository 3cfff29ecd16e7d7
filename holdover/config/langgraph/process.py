"""What a process takes from the project before it runs any of the project's code."""

import os
from pathlib import Path

from dotenv import dotenv_values

from holdover.config.langgraph.project import LanggraphProject


def import_roots(project: LanggraphProject) -> list[Path]:
    """The folders from which the project's packages are imported, the first one first."""
    roots = [project.folder]
    for dependency in project.dependencies:
        if (folder := Path(os.path.normpath(project.folder / dependency))).is_dir():
            roots += [folder, folder / "src"]
    return [root for root in dict.fromkeys(roots) if root.is_dir()]


def variables(project: LanggraphProject) -> dict[str, str]:
    given = project.env or {}
    if isinstance(given, str):
        given = dotenv_values(project.folder / given, encoding="utf-8-sig")
    return {name: str(value) for name, value in given.items() if value is not None}
