"""aiohttp's private names. Once a body has broken off, no public one gives what came before."""

import aiohttp

from holdover.library_check import private_names_of, require_attributes

with private_names_of("aiohttp"):
    require_attributes(aiohttp.StreamReader, "_read_nowait")


def take_buffered(content: aiohttp.StreamReader) -> bytes:
    return content._read_nowait(-1)
