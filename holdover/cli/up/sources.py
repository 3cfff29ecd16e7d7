"""Finds the files that a config refers to, without running any of the user's code."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from holdover.config import FILE_NAME, Config
from holdover.config.langgraph.dependencies import import_roots

CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")
# Code is loaded under these names, although no import names them.
_IMPLIED_NAMES = ("__init__", "__main__", "index", "src")
_REFERENCE = re.compile(r"""["']([\w.]+|[^"'\n]+\.py):[\w.]*["']""")
_IMPORT = re.compile(
    r"^[ \t]*(?:from|import) (?:[^#\n(]*\([^)]*\)|[^#\n]*)"  # Python's imports.
    r"""|(?:from |require\(|import\()["']\.[^"'\n]*""",  # JavaScript's relative imports.
    re.MULTILINE,
)


def config_files(config: Config) -> set[Path]:
    files = {config.path, config.folder / ".env"}
    # A config that fails to load may name a new file, and saving that file may fix it.
    with contextlib.suppress(tomllib.TOMLDecodeError):
        tables = tomllib.loads(_text(config.path))
        for key in ("servers_file", "langgraph_file"):
            if isinstance(name := tables.get(key), str):
                files.add(_path(config.folder, os.path.expandvars(name)))
    if project := config.langgraph:
        files |= {project.path, project.env_file or project.path}
        # `holdover init` may later write a holdover.toml beside it.
        if config.path.suffix == ".json":
            files.add(config.folder / FILE_NAME)
    named = [config.servers_file, *(server.env_file for server in config.servers.values())]
    return files | {_path(config.folder, name) for name in named if name}


def code_files(config: Config) -> tuple[set[Path], set[Path]]:
    """Returns the modules and server scripts in use, with their imports, and their folders.

    Following imported names keeps the search out of virtual environments, and away from code that
    jobs write.
    """
    folders, files = {config.folder}, set[Path]()
    modules = _REFERENCE.findall(_text(config.path))
    if project := config.langgraph:
        folders.update(import_roots(project))
        modules += [reference.partition(":")[0] for reference in project.references]
    folders |= {_path(config.folder, each).parent for each in modules if each.endswith(".py")}
    names = {*_IMPLIED_NAMES, *_words(*modules)}
    for server in config.servers.values():
        if server.command:
            folders.add(cwd := _path(config.folder, server.cwd or ""))
            words = [server.command, *server.args]
            names |= _words(*(os.path.basename(word) for word in words))
            scripts = (_path(cwd, word) for word in words if word.endswith(CODE_SUFFIXES))
            folders |= {script.parent for script in scripts}
    while found := set(_entries(folders, names)) - files - folders:
        for path in found:
            if os.path.isdir(path):
                folders.add(path)
            else:
                files.add(path)
                names |= _words(*_IMPORT.findall(_text(path)))
    return files, folders


def _entries(folders: set[Path], names: set[str]) -> Iterator[Path]:
    for folder in folders:
        with contextlib.suppress(OSError, ValueError), os.scandir(folder) as entries:
            for entry in entries:
                stem, suffix = os.path.splitext(entry.name)
                if suffix in CODE_SUFFIXES and _words(stem) <= names and entry.is_file():
                    yield Path(entry.path)
                elif entry.name in names and entry.is_dir():
                    yield Path(os.path.realpath(entry.path))  # A symbolic link may form a cycle.


def _words(*texts: str) -> set[str]:
    return set(re.findall(r"[\w#~-]+", " ".join(texts)))


def _path(folder: Path, written: str) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(written)))


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
