"""Imports a file under the name that an `import` statement would use for it.

Stored state names its classes by module, so a file must get the same name in every process.
"""

import importlib
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

_loading = threading.RLock()


def import_file(file: Path, roots: Sequence[Path]) -> ModuleType:
    """`roots` are on `sys.path`. The first is the project's folder."""
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    for root in _likely_roots(file, roots):
        parts = file.relative_to(root).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if not parts or any("." in part for part in parts):
            continue
        if str(root) not in sys.path:
            sys.path.append(str(root))
        if _leads_to(parts, file):
            return importlib.import_module(".".join(parts))
    return _import_by_path(file, roots[0])


def _likely_roots(file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    above = [folder for folder in file.parents if folder in roots]
    inside = file.parents[: file.parents.index(above[-1]) + 1] if above else file.parents
    if packages := [folder for folder in inside if (folder / "__init__.py").is_file()]:
        # The nearest root above the outermost package, or else the folder that holds the package.
        yield from (root for root in above if root in packages[-1].parents)
        yield packages[-1].parent
    yield from above
    yield file.parent


def _leads_to(parts: Sequence[str], file: Path) -> bool:
    """Whether importing this name would give the file. Nothing is imported to find that out."""
    try:
        spec = importlib.util.find_spec(parts[0])
    except ValueError:  # A module that has no spec, such as `__main__`, has the name.
        return False
    places = [] if spec is None else list(spec.submodule_search_locations or ())
    for part in parts[1:]:
        # A folder with no `__init__.py` would look for its parent among the imported modules.
        spec = PathFinder.find_spec(part, places)
        is_plain_folder = spec is not None and spec.origin is None
        places = [os.path.join(each, part) for each in places] if spec else []
        if is_plain_folder:
            places = list(filter(os.path.isdir, places))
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
