"""Converts an image to a format and a size that a provider takes, and caches the result."""

import base64
import io
import threading
from dataclasses import dataclass

from cachetools import LRUCache, cached
from PIL import Image, ImageOps

# The formats that are opened. Pillow knows many more, and hands some to other programs.
_TYPES = {name: f"image/{name.lower()}" for name in ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")}
_LONGEST_BASE64 = 5_000_000
_MOST_PIXELS = 80_000_000
_CACHE_BYTES, _ENTRY_BYTES = 128 * 2**20, 1000
# A decoded image can take hundreds of megabytes.
_decoding = threading.Semaphore(2)


@dataclass(frozen=True)
class Fitted:
    media_type: str
    # None if the data will do as it is.
    base64: str | None = None


def _size(entry: Fitted | None) -> int:
    return _ENTRY_BYTES + len(entry.base64 or "" if entry else "")


def _key(data: str, *limits: object) -> tuple[object, ...]:
    """A string remembers its hash, which is salted. So this key is cheap, and holds no image."""
    return len(data), hash(data), *limits


@cached(LRUCache(_CACHE_BYTES, _size), _key, threading.Lock())
def fitted(data: str, types: frozenset[str], longest_side: int, /) -> Fitted | None:
    """None if the data is not an image that can be read."""
    try:
        with _decoding:
            return _fit(data, types, longest_side)
    except Exception:  # Pillow's decoders raise errors of many kinds.
        return None


def _fit(data: str, types: frozenset[str], longest_side: int) -> Fitted | None:
    bare = "".join(data.rpartition("base64,")[2].split()).rstrip("=")
    raw = base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_")
    with Image.open(io.BytesIO(raw), formats=[*_TYPES]) as image:
        if image.width * image.height > _MOST_PIXELS:
            return None
        image.load()
        media_type = _TYPES.get(str(image.format), "image/jpeg")  # A camera's MPO is a JPEG.
        is_taken = media_type in types and not getattr(image, "is_animated", False)
        clean = base64.b64encode(raw).decode()
        if is_taken and max(image.size) <= longest_side and len(clean) <= _LONGEST_BASE64:
            return Fitted(media_type, None if clean == data else clean)
        return _redrawn(ImageOps.exif_transpose(image), longest_side, media_type == "image/jpeg")


def _redrawn(image: Image.Image, side: int, is_photo: bool) -> Fitted:
    image = image.convert("RGBA")
    image.thumbnail((side, side))
    if not is_photo and len(data := _encoded(image, "PNG")) <= _LONGEST_BASE64:
        return Fitted("image/png", data)
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    while len(data := _encoded(flat, "JPEG")) > _LONGEST_BASE64:
        flat = flat.reduce(2)
    return Fitted("image/jpeg", data)


def _encoded(image: Image.Image, kind: str) -> str:
    image.save(buffer := io.BytesIO(), kind)
    return base64.b64encode(buffer.getvalue()).decode()
