"""The folder of the embedded stack."""

from pathlib import Path

from holdover.config.schema import Config
from holdover.errors import ConfigError


def make_state_folder(config: Config) -> Path:
    """The folder holds prompts and answers, so it is private to its owner and hidden from git."""
    folder = config.state_folder
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise ConfigError(
            f"Cannot make {folder}: {error.strerror}. "
            f"Make its parent writable, or set database and broker in {config.path.name}."
        ) from None
    return folder
