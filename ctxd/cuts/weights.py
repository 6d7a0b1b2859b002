"""What the parts of a history weigh: their bytes, give or take what an API wraps around them."""

from ctxd.budget.load import Kind
from ctxd.cuts.pages import pages_in
from ctxd.framing import jsontext
from ctxd.history import Called, Change, Media, Part, Result, Thought

IMAGE_BYTES = 4200  # providers scale an image down to about 1,600 tokens
PAGE_BYTES = 5200  # about 2,000 tokens, for a picture of the page and its text
_ENCODED_BYTES_PER_BYTE = 10  # a guess, for a file whose pages cannot be counted
_MOST_GUESSED = 20 * PAGE_BYTES  # a scan's bytes say little of its pages
_MAX_ADDRESS_CHARS = 2048
_TEXT_WRAPPING, _CALL_WRAPPING = 35, 70


def weight_of(part: Part, change: Change = None) -> int:
    """What a part weighs, or will weigh once this change is made."""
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
    return part.weight or max(IMAGE_BYTES, _guess_for(part))


def kind_of(media: Media) -> Kind:
    if media.media_type.startswith("image"):
        return "image"
    if media.media_type.startswith(("audio", "video")):
        return "recording"
    is_plain = media.media_type.startswith("text") and (media.encoded or " " in media.data)
    return "text" if is_plain or (not media.encoded and len(media.data) > _MAX_ADDRESS_CHARS) else "document"


def pages_of(media: Media) -> int:
    return pages_in(media.data) if media.encoded and kind_of(media) == "document" else 0


def _guess_for(media: Media) -> int:
    kind, size = kind_of(media), len(media.data)
    if kind == "text":
        return size * 3 // 4 if media.encoded else size
    if kind == "image":
        return IMAGE_BYTES
    return pages_of(media) * PAGE_BYTES or min(_MOST_GUESSED, size // _ENCODED_BYTES_PER_BYTE)
