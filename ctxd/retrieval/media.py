"""Tells the originals that are not text by their first bytes."""

import re

_OPENINGS = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


def media_type_of(data: bytes) -> str | None:
    return next((media_type for media_type, opening in _OPENINGS.items() if re.match(opening, data)), None)
