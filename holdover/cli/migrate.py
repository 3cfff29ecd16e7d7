"""The command that sets the ledger up, and keeps it up to date."""

import contextlib

from holdover.config import load_config
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.producers.terminal.options import ConfigOption, JsonOption
from holdover.producers.terminal.output import print_json, say


def migrate(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Create the ledger's tables, or bring them up to date."""
    with contextlib.closing(Database(load_config(config))) as database:
        changed = schema.migrate(database)
    if as_json:
        revision = schema.REVISIONS[-1]
        print_json({"database": database.address, "revision": revision, "changed": changed})
    else:
        say(f"The ledger in {database.address} is {'now' if changed else 'already'} up to date.")
