"""`holdover tokens`: the OAuth tokens that users have given for MCP servers."""

from typing import Annotated

import typer

from holdover.config import load_config
from holdover.input_checks import check_name
from holdover.ledger.auth import tokens as stored
from holdover.ledger.connection import schema
from holdover.producers.terminal.options import ConfigOption, JsonOption
from holdover.producers.terminal.output import print_json, say
from holdover.producers.terminal.program import new_program

tokens = new_program(no_args_is_help=True, help="Manage users' OAuth tokens for MCP servers.")


@tokens.command()
def rotate(
    drop_unreadable: Annotated[
        bool, typer.Option("--drop-unreadable", help="Delete tokens that no key can decrypt.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Re-encrypt all tokens with the first of token_keys, or else with a newly generated key."""
    from holdover.credentials import rotation
    from holdover.credentials.keyring import Keyring

    settings = load_config(config)
    with schema.open_current(settings) as database:
        done = rotation.rotate(database, Keyring(settings), drop_unreadable=drop_unreadable)
    if as_json:
        print_json(done)
    else:
        say(f"Re-encrypted: {done.encrypted}. Dropped: {done.dropped}.")


@tokens.command()
def forget(
    user: Annotated[str, typer.Argument(metavar="USER", help="The user whose tokens to delete.")],
    config: ConfigOption = None,
) -> None:
    """Delete a user's tokens. Their next job asks for consent again."""
    check_name("user", user)
    with schema.open_current(load_config(config)) as database:
        found = database.write(stored.forget, user)
    say(f"The tokens of {user} are deleted." if found else f"{user} has no tokens.")
