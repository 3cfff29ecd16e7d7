"""The keys that encrypt tokens in the ledger. The first encrypts, and any decrypts."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from holdover.config import Config
from holdover.config.folders import make_state_folder
from holdover.errors import ConfigError

_NONCE_BYTES = 12
_SHORTEST_KEY = 32


class Unreadable(ConfigError):
    """No key decrypts a value."""


class Keyring:
    def __init__(self, config: Config) -> None:
        """Raises ConfigError."""
        config.environment.require("token_keys")
        if config.database and not config.token_keys:
            raise ConfigError(
                "Users' OAuth tokens are encrypted with a key that all processes share. Make one "
                'with `openssl rand -hex 32`, and set token_keys = ["${HOLDOVER_TOKEN_KEY}"] in '
                f"{config.path.name}."
            )
        if any(len(key) < _SHORTEST_KEY for key in config.token_keys):
            raise ConfigError(
                f"Each of token_keys needs at least {_SHORTEST_KEY} characters. Make one with "
                "`openssl rand -hex 32`."
            )
        self._config = config
        self._file = config.state_folder / "token-keys"

    def seal(self, name: str, value: str) -> bytes:
        """Encrypts for this `name` only, so a value that is moved to another row is unreadable."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + _cipher(self._keys()[0]).encrypt(nonce, value.encode(), name.encode())

    def unseal(self, name: str, sealed: bytes) -> str:
        nonce, body = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        for key in self._keys():
            with contextlib.suppress(InvalidTag):
                return _cipher(key).decrypt(nonce, body, name.encode()).decode()
        raise Unreadable(
            "A stored token was encrypted with a key that this process does not have. Add that "
            "key to token_keys. If it is lost, run `holdover tokens rotate --drop-unreadable`, "
            "and those users are asked again."
        )

    def generate_key(self) -> None:
        """Put a new key first, unless the config names the keys."""
        if not self._config.token_keys:
            self._write([secrets.token_hex(32), *self._keys()], os.replace)

    def drop_old_generated_keys(self) -> None:
        """Keeps the previous key too, as a worker may be about to store a value sealed with it."""
        if not self._config.token_keys:
            self._write(self._keys()[:2], os.replace)

    def _keys(self) -> list[str]:
        """The file is read each time, so that a rotation needs no restart."""
        if not (self._config.token_keys or self._file.exists()):
            with contextlib.suppress(FileExistsError):  # Another process was first.
                self._write([secrets.token_hex(32)], os.link)
        generated = self._file.read_text().split() if self._file.exists() else []
        return [*self._config.token_keys, *generated]

    def _write(self, keys: list[str], put: Callable[[str, Path], None]) -> None:
        descriptor, draft = tempfile.mkstemp(dir=make_state_folder(self._config))
        try:
            with open(descriptor, "w") as file:
                file.write("\n".join(keys) + "\n")
                file.flush()
                os.fsync(descriptor)
            put(draft, self._file)
        finally:
            Path(draft).unlink(missing_ok=True)


@lru_cache(maxsize=32)
def _cipher(key: str) -> AESGCM:
    return AESGCM(HKDF(SHA256(), 32, None, b"holdover/tokens").derive(key.encode()))
