"""pyproject.toml lists packages by hand, and a wheel lacks any that it forgets."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def source_files():
    """Each file with its package. `rglob` does not follow the links that type checkers use."""
    for package, folder in SETUPTOOLS["package-dir"].items():
        for file in (ROOT / folder).rglob("*"):
            if file.suffix == ".py" and not file.is_symlink():
                yield ".".join([package, *file.parent.relative_to(ROOT / folder).parts]), file


def test_every_package_folder_is_listed_once():
    assert sorted(SETUPTOOLS["packages"]) == sorted({package for package, _ in source_files()})


def test_every_package_folder_is_a_regular_package():
    folders = {file.parent for _, file in source_files()}
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []
