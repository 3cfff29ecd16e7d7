"""Encrypts the stored tokens again, while workers keep using them."""

from dataclasses import dataclass

from holdover.credentials.keyring import Keyring, Unreadable
from holdover.ledger.auth import tokens
from holdover.ledger.connection.database import Database


@dataclass(frozen=True)
class Rotation:
    encrypted: int
    dropped: int


def rotate(database: Database, keyring: Keyring, *, drop_unreadable: bool = False) -> Rotation:
    keyring.generate_key()
    encrypted = dropped = 0
    for name in database.read(tokens.names):
        while (seen := database.read(tokens.get, name)) is not None:
            try:
                sealed = keyring.seal(name, keyring.unseal(name, seen))
            except Unreadable:
                if not drop_unreadable:
                    raise
                dropped += database.write(tokens.swap, name, seen, None)
                continue
            if database.write(tokens.reseal, name, seen, sealed):
                encrypted += 1
                break
    keyring.drop_old_generated_keys()
    return Rotation(encrypted, dropped)
