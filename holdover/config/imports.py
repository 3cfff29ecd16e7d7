"""`module:name`, imported from the config's folder."""

import pkgutil
import sys
from typing import Any

from holdover.config.schema import Config
from holdover.errors import ConfigError


def import_named(config: Config, reference: str) -> Any:
    if ":" not in reference:
        raise ConfigError(f'{config.path} names {reference!r}. Write it as "module:name".')
    if (folder := str(config.folder)) not in sys.path:
        sys.path.insert(0, folder)
    try:
        return pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f"Cannot import {reference!r} from {folder}: {type(error).__name__}: {error}. "
            f"Mend that code, or its name in {config.path.name}."
        ) from error
