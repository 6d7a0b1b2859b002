"""Folds: the same content in fewer bytes. From each, all that the original says can be rebuilt."""

import codecs

from ctxd.text import ESCAPE_BYTES
from ctxd.tiers.summaries.folds import findings, hits, json, padding, quoting
from ctxd.tiers.summaries.json.source import Source

_SAMPLE_LINES, _SAMPLE_BYTES = 24, 600


def fold(data: bytes, source: Source | None, max_bytes: int) -> str | None:
    """`source` is the output as JSON, if it is that. Colours and the CR of a line's end are not content."""
    if b"[ctxd: " in data:
        return None
    try:
        lines = json.fold(source, max_bytes) if source else _fold_text(data)
        return b"\n".join(lines).decode() + "\n" if lines else None
    except UnicodeDecodeError:
        return None


def _fold_text(data: bytes) -> list[bytes] | None:
    sample = _sample(data)
    if hits.may_fold(sample):
        by_file = hits.fold(_text(data).split(b"\n"))
        return by_file and (findings.fold(by_file) or by_file)
    if findings.may_fold(sample):
        return findings.fold(_text(data).split(b"\n"))
    if padding.may_fold(sample):
        return padding.fold(_text(data).split(b"\n"))
    return [quoting.fold(_text(data))] if quoting.may_fold(data) else None


def _text(data: bytes) -> bytes:
    return ESCAPE_BYTES.sub(b"", data.removeprefix(codecs.BOM_UTF8)).replace(b"\r\n", b"\n").removesuffix(b"\n")


def _sample(data: bytes) -> list[bytes]:
    """The starts of some lines from all over. Most outputs have no fold, and these show it at once."""
    starts = {data.rfind(b"\n", 0, at) + 1 for at in range(0, len(data), len(data) // _SAMPLE_LINES + 1)}
    return [_text(data[start : start + _SAMPLE_BYTES].partition(b"\n")[0]) for start in sorted(starts)]
