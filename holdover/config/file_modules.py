"""Imports a file under the name that an `import` statement would use for it.

Stored state names its classes by module, so a file must get the same name in every process.
"""

import ast
import importlib
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path
from types import ModuleType

_loading = threading.RLock()


def import_file(file: Path, roots: Sequence[Path]) -> ModuleType:
    """`roots` are on `sys.path`. The first is the project's folder."""
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    depth = _packages_needed(file)
    for root in (*_likely_roots(file, roots), *file.parents[: depth + 1]):
        parts = file.relative_to(root).with_suffix("").parts
        if len(parts) <= depth:
            continue
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if not parts or any("." in part for part in parts):
            continue
        if str(root) not in sys.path:
            sys.path.append(str(root))
        if _leads_to(parts, file):
            return importlib.import_module(".".join(parts))
    return _import_by_path(file, roots[0])


def _likely_roots(file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """The folders that the file's name may start from, the likeliest first."""
    above = [folder for folder in file.parents if folder in roots]
    # The project's own folder has another name on another machine, so it is not made a package.
    inside = takewhile(lambda folder: folder != roots[0], file.parents)
    if packages := [folder for folder in inside if (folder / "__init__.py").is_file()]:
        yield from (root for root in above if root in packages[-1].parents)
        yield packages[-1].parent
    # Modules that lie loose in `src` import each other as `src.NAME`.
    yield from sorted(above, key=lambda root: root == file.parent and root.name == "src")


def _packages_needed(file: Path) -> int:
    """How many packages the file's relative imports climb through."""
    nodes = ast.walk(ast.parse(file.read_bytes(), file))
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


def _leads_to(parts: Sequence[str], file: Path) -> bool:
    """Whether importing this name would give the file. Nothing is imported to find that out."""
    try:
        spec = importlib.util.find_spec(parts[0])
    except ValueError:  # The name is taken by a module with no spec, such as `__main__`.
        return False
    places = [] if spec is None else list(spec.submodule_search_locations or ())
    for part in parts[1:]:
        # By its full name, a folder with no `__init__.py` would need its parent to be imported.
        spec = PathFinder.find_spec(part, places)
        places = [os.path.join(each, part) for each in places] if spec else []
    origin = spec and spec.origin
    return bool(origin and os.path.exists(origin) and os.path.samefile(origin, file))


def _import_by_path(file: Path, folder: Path) -> ModuleType:
    """For a file that no `import` statement reaches, such as one whose name a library has."""
    name = "_file_" + re.sub(r"\W", lambda m: f"_{ord(m[0]):x}_", os.path.relpath(file, folder))
    with _loading:
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, file)
            assert spec is not None
            assert spec.loader is not None
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]
