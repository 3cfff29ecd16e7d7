"""Sets Flower's options. Its environment, file and command line override Holdover's defaults."""

import ipaddress
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from flower import command
from flower.utils import strtobool
from flower.views.tasks import TASK_COLUMNS
from tornado.options import Error as OptionError
from tornado.options import options

from holdover.cli.addresses import FLOWER_PORT, LOOPBACK
from holdover.errors import ConfigError, suggest

# `args` is the operation ID, and `result` how the attempt ended.
_TASK_COLUMNS = "args,state,result,worker,received,runtime,uuid"
HOW_TO_GET_A_LOGIN = (
    "To get one, start holdover up or holdover flower again with "
    "FLOWER_BASIC_AUTH=USER:PASSWORD in its environment."
)
_NO_LOGIN = f"Flower's controls and the texts of errors need a login. {HOW_TO_GET_A_LOGIN}"


@dataclass(frozen=True)
class Access:
    """What visitors to Flower's pages may do."""

    has_login: bool
    is_read_only: bool
    has_api: bool

    @property
    def why_no_controls(self) -> str | None:
        if not self.has_login:
            return _NO_LOGIN
        return "Flower was started with --read-only." if self.is_read_only else None


def apply_options(words: Sequence[str]) -> Access:
    for word in words:
        _check_known(word)
    options.address, options.port, options.tasks_columns = LOOPBACK, FLOWER_PORT, _TASK_COLUMNS
    try:
        command.apply_env_options()
        command.apply_options("holdover flower", words)
    except (OptionError, OSError, ValueError) as error:
        raise ConfigError(
            f"Flower cannot use its options: {error}. Write each as --name=value."
        ) from None
    if options.basic_auth and not all(login.partition(":")[2] for login in options.basic_auth):
        raise ConfigError("Write Flower's login as --basic-auth=USER:PASSWORD.")
    if not all(login.isascii() for login in options.basic_auth or ()):
        raise ConfigError("Flower cannot check that login. Use only ASCII characters in it.")
    has_login = options.basic_auth or options.auth
    if not (has_login or options.unix_socket or _is_loopback(options.address)):
        raise ConfigError(
            f"On {options.address or 'every address'}, Flower would let anyone who reaches it see "
            "your jobs. Give it a login: set FLOWER_BASIC_AUTH=USER:PASSWORD, or add "
            "`-- --basic-auth=USER:PASSWORD`."
        )
    command.extract_settings()
    command.setup_logging()
    TASK_COLUMNS.update(args="Operation", uuid="Task")
    access = Access(bool(has_login), options.read_only, bool(has_login) or _is_api_open())
    # This switches Flower's own controls off, because Holdover's controls replace them.
    options.read_only = True
    return access


def _is_api_open() -> bool:
    try:
        return bool(strtobool(os.environ.get("FLOWER_UNAUTHENTICATED_API") or "false"))
    except ValueError:
        raise ConfigError("Set FLOWER_UNAUTHENTICATED_API to true or false.") from None


def _check_known(word: str) -> None:
    """Refuses an unknown option. Flower would ignore it, so a typo could switch a login off."""
    name = word.lstrip("-").partition("=")[0].replace("_", "-")
    if not word.startswith("-"):
        raise ConfigError("Write each of Flower's options as one word: --name=value.")
    if name not in options:
        known = [each.replace("_", "-") for each in options]
        raise ConfigError(f"Flower has no option --{name}. {suggest(name, known)}")


def _is_loopback(address: str) -> bool:
    if not address:
        return False
    try:
        found = socket.getaddrinfo(address, None)
    except (OSError, UnicodeError):
        raise ConfigError(
            f"There is no address {address!r}. Give one of this machine's, such as {LOOPBACK}."
        ) from None
    return all(ipaddress.ip_address(each[4][0]).is_loopback for each in found)
