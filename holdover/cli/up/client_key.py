"""The key that `holdover up` gives to the clients of the Agent Server's API."""

import os
import tempfile

from holdover.config import Config
from holdover.config.folders import make_state_folder
from holdover.errors import ConfigError
from holdover.ledger.auth import identities
from holdover.ledger.connection import schema

KEY_FILE = "api-key"


def client_key(config: Config) -> str:
    """Returns the same key at each start, because front ends store it.

    A revoked key is replaced.
    """
    file = make_state_folder(config) / KEY_FILE
    try:
        kept = file.read_text(errors="replace").strip() if file.exists() else ""
        with schema.open_current(config) as database:
            if database.read(identities.holder_of_key, kept):
                return kept
            # Only its owner can read a temporary file, and a rename never leaves half a key.
            with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as new:
                _, key = database.write(identities.create_key, "operator", None, "holdover up")
                new.write(f"{key}\n")
        os.replace(new.name, file)
    except OSError as error:
        raise ConfigError(f"Cannot save the API key in {file}: {error.strerror}.") from None
    return key
