"""`holdover keys`: who may use the HTTP API and the inbox."""

import time
from typing import Annotated

import typer

from holdover.config import Config, load_config
from holdover.input_checks import check_given, check_name
from holdover.ledger.auth import identities
from holdover.ledger.auth.identities import Principal, Role
from holdover.ledger.connection import schema
from holdover.producers.terminal.options import ConfigOption, JsonOption
from holdover.producers.terminal.output import print_json, print_table, say
from holdover.producers.terminal.program import new_program
from holdover.producers.terminal.text import local_time
from holdover.records import to_json

keys = new_program(no_args_is_help=True, help="Make and revoke API keys and login links.")

_User = Annotated[
    str | None, typer.Option("--user", metavar="USER", help="The user that this is for.")
]
_Operator = Annotated[bool, typer.Option("--operator", help="For an operator, who sees every job.")]


@keys.command()
def create(
    user: _User = None,
    service: Annotated[
        bool, typer.Option("--service", help="For a program that acts for any user.")
    ] = False,
    operator: _Operator = False,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The holder's name in jobs' histories."),
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Make an API key. It is shown only this once."""
    if service == (operator or user is not None):
        raise typer.BadParameter("Give --user USER, --service or --operator.")
    role: Role = "service" if service else "operator" if operator else "user"
    check_given({"user": user, "name": name})
    with schema.open_current(load_config(config)) as database:
        key, secret = database.write(identities.create_key, role, user, name)
    if as_json:
        print_json(to_json(key) | {"key": secret})
    else:
        say(f"Key {key.key_id}, for {key.name}. Copy it now: it cannot be shown again.", err=True)
        say(secret)


@keys.command("list")
def list_keys(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List the keys, without their secrets."""
    with schema.open_current(load_config(config)) as database:
        found = database.read(identities.all_keys)
    if as_json:
        print_json(found)
        return
    rows = [
        [key.key_id, key.role, key.user or "", key.name, local_time(key.created_at), revoked]
        for key in found
        for revoked in [local_time(key.revoked_at) if key.revoked_at else ""]
    ]
    print_table(["ID", "ROLE", "USER", "NAME", "CREATED", "REVOKED"], rows)


@keys.command()
def revoke(
    key_id: Annotated[
        str, typer.Argument(metavar="KEY_ID", help="As `holdover keys list` shows it.")
    ],
    config: ConfigOption = None,
) -> None:
    """Revoke a key, and log out the browsers that logged in with it."""
    check_name("key's ID", key_id)
    with schema.open_current(load_config(config)) as database:
        database.write(identities.revoke_key, key_id)
    time.sleep(identities.KEY_CACHE_SECONDS)  # Servers cache a valid key for this long.
    say(f"Key {key_id} is revoked.")


@keys.command()
def link(
    user: _User = None,
    operator: _Operator = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Make a one-time login link that is valid for an hour. By default it is an operator's."""
    check_given({"user": user})
    address = login_link(load_config(config), user, operator=operator or user is None)
    print_json({"url": address}) if as_json else say(address)


@keys.command()
def logout(
    user: _User = None,
    everyone: Annotated[
        bool, typer.Option("--all", help="Log everyone out, operators included.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Log browsers out, and revoke unused login links."""
    if everyone == (user is not None):
        raise typer.BadParameter("Give either --user USER or --all.")
    check_given({"user": user})
    with schema.open_current(load_config(config)) as database:
        say(f"Sessions and links ended: {database.write(identities.end_sessions, user)}.")


def login_link(config: Config, user: str | None = None, *, operator: bool = True) -> str:
    principal = Principal("operator" if operator else "user", user, user or "the operator")
    with schema.open_current(config) as database:
        secret = database.write(identities.create_link, principal)
    return f"{config.public_address}/login/link?token={secret}"
