"""Registers `{id:name}`, the path parameter for an ID that may hold any character, even `/`."""

from urllib.parse import quote, unquote

from starlette.convertors import Convertor, register_url_convertor


class _Name(Convertor[str]):
    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value, errors="replace")

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("name", _Name())
