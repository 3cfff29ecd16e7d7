"""pyproject.toml lists packages and their data by hand, and a wheel lacks any that it forgets."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def source_files():
    """`rglob` does not follow the links that type checkers use."""
    return {
        file
        for folder in SETUPTOOLS["package-dir"].values()
        for file in (ROOT / folder).rglob("*.*")
        if file.is_file() and "__pycache__" not in file.parts and not file.name.startswith(".")
    }


def folder_of(package):
    root = max((name for name in SETUPTOOLS["package-dir"] if package.startswith(name)), key=len)
    return ROOT.joinpath(SETUPTOOLS["package-dir"][root], *package.removeprefix(root).split("."))


def shipped_files():
    for package in SETUPTOOLS["packages"]:
        for pattern in ["*.py", *SETUPTOOLS["package-data"].get(package, [])]:
            yield from folder_of(package).glob(pattern)


def test_every_source_file_is_shipped():
    assert sorted(source_files() - set(shipped_files())) == []


def test_no_file_is_shipped_twice():
    shipped = [file.resolve() for file in shipped_files() if file.is_file()]
    assert len(shipped) == len(set(shipped))
