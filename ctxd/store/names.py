"""From what a person or a model typed to a ref."""

import re

from ctxd.errors import MissingOriginal, StoreError
from ctxd.refs import REF_DIGITS, ref_of
from ctxd.store.files import Files
from ctxd.transcript.form import stated_ref

MIN_PREFIX_DIGITS = 4
_MAX_NAME_CHARS = 4096
_WRAPPING = " \t\r\n\ufeff\"'`<>[](),;:"  # what comes along when a link is copied out of a sentence


def parse(name: str) -> tuple[str, str | None]:
    """The ref or prefix in a name, and the path if the name is one."""
    bare = name.strip(_WRAPPING).rstrip(_WRAPPING + ".").removeprefix("file://")
    digits = bare.rpartition("/")[2].lower()
    fewest = REF_DIGITS if "/" in bare else MIN_PREFIX_DIGITS
    if len(name) > _MAX_NAME_CHARS or "\0" in name or not re.fullmatch(f"[0-9a-f]{{{fewest},{REF_DIGITS}}}", digits):
        raise MissingOriginal(
            f"{name[:200]!r} names no original, so retrying is useless; give the path from the summary, "
            f"or {MIN_PREFIX_DIGITS} to {REF_DIGITS} hex digits of its ref"
        )
    return digits, bare if "/" in bare else None


def ref_for(name: str, data: bytes) -> str:
    """The ref of what was read under this name."""
    hashed = ref_of(data)
    return hashed if hashed.startswith(parse(name)[0]) else stated_ref(data) or hashed


def complete(files: Files, prefix: str, among: set[str] | None = None) -> str:
    """The one stored ref with this prefix, `among` some or all; the prefix itself if there is none."""
    if len(prefix) == REF_DIGITS:
        return prefix
    refs = sorted(ref for ref in (files.refs() if among is None else among) if ref.startswith(prefix))
    if len(refs) > 1:
        raise StoreError(f"{prefix} is ambiguous: {len(refs)} refs start so, such as {' and '.join(refs[:2])}")
    return refs[0] if refs else prefix
