"""`[notifications.NAME]`: the Apprise URLs at which people hear of a question."""

import re
from enum import StrEnum
from typing import Annotated, Self
from urllib.parse import quote

from pydantic import AfterValidator, Field, model_validator

from holdover.config.tables import Seconds, Table, Text, invalid

USER = "{user}"
_URL = re.compile(r"[A-Za-z][\w+.-]*://[^/?]*(?P<path>[^?]*)(?P<query>.*)")
_TO = re.compile(r"[?&]to=[^&;]*")
# Quoting is not enough: Apprise unquotes a list of recipients before it splits it.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(?P<domain>@[A-Za-z0-9][A-Za-z0-9.-]*)?", re.ASCII)


class Audience(StrEnum):
    TEAM = "team"
    OPERATORS = "operators"
    USERS = "users"


def _parts(url: str) -> re.Match[str]:
    if parts := _URL.fullmatch(url.strip()):
        return parts
    raise invalid('write one Apprise URL, such as "mailtos://USER:PASSWORD@HOST?to=ADDRESS"')


def _fixed(url: str) -> str:
    if "${" not in url and USER in _parts(url)[0]:
        raise invalid(f"only user_url may have {USER}")
    return url


def _template(url: str) -> str:
    if "${" not in url:
        parts = _parts(url)
        recipients = " ".join([parts["path"], *_TO.findall(parts["query"])])
        if not 0 < recipients.count(USER) == url.count(USER):
            raise invalid(f"write {USER} in the URL's path or in its to=, and nowhere else")
    return url


_Url = Annotated[str, AfterValidator(_fixed)]


class NotificationConfig(Table):
    url: _Url | None = Field(None, repr=False)
    operators_url: _Url | None = Field(None, repr=False)
    user_urls: dict[str, _Url] = Field({}, repr=False)
    user_url: Annotated[str, AfterValidator(_template)] | None = Field(None, repr=False)
    find_user_url: Text | None = None
    include_text: bool = False
    timeout_seconds: Annotated[Seconds, Field(le=300)] = 15

    @model_validator(mode="after")
    def _reaches_somebody(self) -> Self:
        if not self.audiences:
            raise invalid("set url, operators_url, user_url, user_urls or find_user_url")
        if self.user_url and self.find_user_url:
            raise invalid("set either user_url or find_user_url")
        return self

    @property
    def audiences(self) -> list[Audience]:
        keys = {
            Audience.TEAM: self.url,
            Audience.OPERATORS: self.operators_url,
            Audience.USERS: self.user_urls or self.user_url or self.find_user_url,
        }
        return [audience for audience, is_set in keys.items() if is_set]

    def filled_in(self, user: str) -> str | None:
        """`user_url` for this user. None if the name could be read as more than one recipient."""
        if not self.user_url or not (name := _PLAIN_NAME.fullmatch(user)):
            return None
        # A mail address can be a whole recipient, but not a part of one.
        is_part = re.search(r"[^/=,]\{user\}|\{user\}[^/?&,]", self.user_url.strip())
        if name["domain"] and is_part:
            return None
        return self.user_url.replace(USER, quote(user, safe=""))
