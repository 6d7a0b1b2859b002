"""Refs, which name an original by its content, and the one way that text becomes bytes."""

import hashlib
import os

REF_DIGITS = 20
REF_PATTERN = f"[0-9a-f]{{{REF_DIGITS}}}"
PAGE_BYTES = 2**16  # of an original, that one `ctxd get` prints


def ref_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:REF_DIGITS]


def random_ref() -> str:
    return os.urandom(REF_DIGITS // 2).hex()


def to_bytes(text: str) -> bytes:
    """UTF-8 that also carries lone surrogates, which JavaScript agents make when they cut a string."""
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    """The inverse of `to_bytes`. Bytes that are not UTF-8 at all become U+FFFD."""
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return data.decode("utf-8", "replace")


def to_text_in_place(data: bytes) -> str:
    """As `to_text`, but each stray byte becomes "?", so that sizes and byte ranges remain the original's."""
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return data.decode("utf-8", "surrogateescape").encode("utf-8", "replace").decode()
