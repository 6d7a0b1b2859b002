"""What the parts of a history weigh: their bytes, give or take what an API wraps around them."""

from ctxd.framing import jsontext
from ctxd.history import Called, Change, Media, Part, Result, Thought

IMAGE_BYTES = 4200  # providers scale an image down to about 1,600 tokens
_ENCODED_BYTES_PER_BYTE = 10  # a page of a PDF costs about as much as an image, and is ten times that in base64
_TEXT_WRAPPING, _CALL_WRAPPING = 35, 70


def weight_of(part: Part, change: Change = None) -> int:
    """With a change, what the part weighs once it is made."""
    if isinstance(part, Thought):
        return part.size
    if isinstance(part, Called):
        call = part.call
        return _CALL_WRAPPING + len(call.id) + len(call.tool or "") + len(jsontext.encode(change or call.input))
    wrapping = _CALL_WRAPPING + len(part.id or "") if isinstance(part, Result) else _TEXT_WRAPPING
    if change is not None:
        return wrapping + len(jsontext.encode(change))
    if not isinstance(part, Media):
        return wrapping + len(jsontext.encode(part.text))
    if part.media_type.startswith("image"):
        return IMAGE_BYTES
    return max(IMAGE_BYTES, len(part.data) // (_ENCODED_BYTES_PER_BYTE if part.encoded else 1))
