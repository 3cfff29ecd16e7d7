"""`dependencies` in `langgraph.json`. Holdover installs none of them."""

import os
import re
from importlib import metadata
from pathlib import Path

from holdover.config.langgraph.project import LanggraphProject

# A name, then perhaps extras and versions. One with a marker may not be meant for this machine.
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:[\[(<>=!~@][^;]*)?")


def import_roots(project: LanggraphProject) -> list[Path]:
    """The folders that installing the project's local packages would make importable."""
    roots = []
    for dependency in (".", *project.dependencies):
        folder = Path(os.path.normpath(project.folder / dependency))
        roots += [folder, folder / "src"]
        if os.path.isfile(folder / "__init__.py"):
            roots.append(folder.parent)
    return [root for root in dict.fromkeys(roots) if os.path.isdir(root)]


def missing_dependencies(project: LanggraphProject) -> str:
    """A message that names the missing dependencies and what to do. Empty if none is missing."""
    paths, packages = [], []
    for dependency in project.dependencies:
        if os.path.exists(project.folder / dependency):
            continue
        if dependency.startswith((".", "/")):
            paths.append(dependency)
        elif (found := _REQUIREMENT.fullmatch(dependency)) and not _is_installed(found[1]):
            packages.append(found[1])
    name, faults = project.path.name, []
    if paths:
        faults.append(f"{name} depends on {', '.join(paths)}, which {project.folder} lacks.")
    if packages:
        faults.append(
            f"{name} depends on packages that are not installed beside Holdover: "
            f"pip install {' '.join(packages)}"
        )
    return " ".join(faults)


def _is_installed(package: str) -> bool:
    return any(metadata.distributions(name=package))
