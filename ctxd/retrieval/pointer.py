"""The value at an RFC 6901 pointer, spelled as it is in the original. JSON Lines count as an array of their records."""

import codecs
import json
import re
from contextlib import suppress
from itertools import accumulate, chain, islice
from typing import Any

import msgspec

from ctxd.errors import CtxdError
from ctxd.framing.documents import Document, candidates
from ctxd.refs import to_bytes, to_text
from ctxd.text import ESCAPE_BYTES

MAX_STEPS = 64
_ONE_LEVEL = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])
_OPENING = re.compile(rb'(?:^|(?<=: ))(?:\{|\[\s{0,99}[\[{"\d-])', re.MULTILINE)
_BETWEEN_VALUES = re.compile(rb"(?<=[}\]])\s*\n(?=[{\[])")
_MAX_PREAMBLE_BYTES = 2**14
_SHOWN_KEYS = 20


def value_at(data: bytes, pointer: str) -> bytes:
    """As JSON, except that a string of several lines is given as its text, so that it can be read by lines."""
    steps = pointer.split("/")[1:]
    if pointer and not pointer.startswith("/"):
        raise CtxdError("a JSON pointer starts with a slash, as in /items/0/name")
    if len(steps) > MAX_STEPS:
        raise CtxdError(f"a JSON pointer may have at most {MAX_STEPS} steps")
    try:
        value = _document(data)
        keys = [step.replace("~1", "/").replace("~0", "~") for step in steps]
        depth = 0
        while depth < len(keys):
            parent = _opened(value)
            # A key that is a path may be given as it is shown, without `~1` for its slashes.
            joined = list(accumulate(keys[depth:], lambda start, key: f"{start}/{key}"))
            taken = next((at for at, key in enumerate(joined) if isinstance(parent, dict) and key in parent), 0)
            value = _child(parent, joined[taken], "/".join(["", *steps[:depth]]) or "the top")
            depth += taken + 1
        text = json.loads(to_text(value)) if value.startswith(b'"') else ""
    except ValueError:
        raise CtxdError("this original is not JSON; read it by lines or with a pattern") from None
    except RecursionError:
        raise CtxdError("this JSON is nested too deeply; read it by bytes or with a pattern") from None
    return to_bytes(text) if "\n" in text else value + b"\n"


def _document(data: bytes) -> bytes:
    """The JSON without its colours or a few lines around it, such as HTTP headers, just as a summary outlines it."""
    text = data.removeprefix(codecs.BOM_UTF8).strip()
    text = ESCAPE_BYTES.sub(b"", text)
    with suppress(ValueError):
        _opened(text)
        return text
    spans = (
        text[opening.start() : text.rfind(b"}" if opening[0].startswith(b"{") else b"]") + 1]
        for opening in islice(_OPENING.finditer(text, 0, _MAX_PREAMBLE_BYTES), 3)
    )
    for document in chain((found.json for found in candidates(text)), spans):
        with suppress(ValueError):
            _opened(document)
            return document
    raise ValueError


def _opened(value: bytes) -> Any:
    if value.startswith(b'"'):  # it may hold JSON, which a summary shows opened
        text = to_bytes(json.loads(to_text(value)))
        for inner in chain([text] * text.startswith((b"{", b"[")), map(Document.as_one_value, candidates(text))):
            with suppress(ValueError):
                return _opened(inner)
    try:
        return _ONE_LEVEL.decode(value)
    except ValueError:
        pass
    try:
        return json.loads(to_text(value))  # scalars, and what only the standard library takes: NaN, lone surrogates
    except ValueError:
        if not value.startswith((b"{", b"[")):
            raise
        records = [record.strip() for record in _BETWEEN_VALUES.split(value)]
        if len(records) < 2 or not all(record.startswith((b"{", b"[")) for record in records):
            raise
        json.loads(to_text(records[0]))
        return [msgspec.Raw(record) for record in records]


def _child(parent: Any, key: str, where: str) -> bytes:
    if isinstance(parent, dict):
        if key not in parent:
            keys = ", ".join(name[:40] for name in islice(parent, _SHOWN_KEYS)) + ", …" * (len(parent) > _SHOWN_KEYS)
            raise CtxdError(f"no key {key[:200]!r} at {where[:200]}; its keys are: {keys or 'none'}")
        child = parent[key]
    elif isinstance(parent, list):
        if not re.fullmatch("[0-9]{1,18}", key) or int(key) >= len(parent):
            raise CtxdError(f"no item {key[:200]!r} at {where[:200]}; it has {len(parent):,}, counted from 0")
        child = parent[int(key)]
    else:
        raise CtxdError(f"the value at {where[:200]} is neither an object nor an array")
    if isinstance(child, msgspec.Raw):
        return bytes(child)
    return json.dumps(child, ensure_ascii=False).encode("utf-8", "backslashreplace")
