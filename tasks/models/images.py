"""Makes of an image one that a provider takes. Each is decoded once, and not at every turn."""

import base64
import io
import threading
from collections import OrderedDict
from dataclasses import dataclass

from PIL import Image, ImageOps

# The formats that are opened. Pillow knows many more, and hands some to other programs.
_TYPES = {name: f"image/{name.lower()}" for name in ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")}
_LONGEST_BASE64 = 5_000_000
_MOST_PIXELS = 80_000_000
_CACHE_BYTES, _ENTRY_BYTES = 128 * 2**20, 1000


@dataclass(frozen=True)
class Fitted:
    media_type: str
    # None if the data will do as it is.
    base64: str | None = None


def fitted(data: str, types: frozenset[str], longest_side: int) -> Fitted | None:
    """None if it is no image that can be read."""
    # A string remembers its hash, which is salted. So this key is cheap, and holds no image.
    key = len(data), hash(data), types, longest_side
    try:
        return _cache.get(key)
    except KeyError:
        pass
    try:
        with _decoding:
            result = _fit(data, types, longest_side)
    except Exception:  # Pillow's decoders raise errors of many kinds.
        result = None
    _cache.put(key, result)
    return result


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


class _Cache:
    """Drops the least recently used, by their size."""

    def __init__(self) -> None:
        self._entries: OrderedDict[object, Fitted | None] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: object) -> Fitted | None:
        with self._lock:
            self._entries.move_to_end(key)
            return self._entries[key]

    def put(self, key: object, entry: Fitted | None) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = entry
                self._bytes += _size(entry)
            while self._bytes > _CACHE_BYTES:
                self._bytes -= _size(self._entries.popitem(last=False)[1])


def _size(entry: Fitted | None) -> int:
    return _ENTRY_BYTES + len(entry.base64 or "" if entry else "")


_cache = _Cache()
# A decoded image can take hundreds of megabytes.
_decoding = threading.Semaphore(2)
