"""The errors for a file of settings that cannot be read."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from tomllib import TOMLDecodeError

from holdover.errors import ConfigError


@contextlib.contextmanager
def reading(file: Path, called: str = "") -> Iterator[None]:
    """Turns the block's errors into ConfigError. `called` names the file, as in "the config"."""
    try:
        yield
    except OSError as error:
        name = f"{called} {file}".lstrip()
        raise ConfigError(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        syntax = "TOML" if isinstance(error, TOMLDecodeError) else "JSON"
        raise ConfigError(f"{file} is not valid {syntax}: {error}. Fix that line.") from None
