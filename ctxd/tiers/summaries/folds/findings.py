"""Findings that say the same of several places in one file: the places, and then their text once."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from ctxd.tiers.summaries.folds.hits import HEADING

CAPTION = b"[findings that read the same are given once, after all their places in that file]"
_MIN_SAVING_BYTES = 3 * len(CAPTION)
_LONE_SHARE = 0.2
# Under a file's name, as a linter prints it or as the fold of hits leaves it.
_FINDING = re.compile(
    rb"(?: +(?=\d+:\d+ )|(?=\d+:|\())(\d+(?::\d+)?:?|\(\d+,\d+\):) +((?:error|warning|note|[A-Z]{1,8}\d{1,5})\b.*)"
)
_PADDING = re.compile(rb"  +")


def may_fold(sample: list[bytes]) -> bool:
    return 2 * sum(bool(_FINDING.match(line)) for line in sample if line.startswith(b" ")) >= len(sample) > 1


def fold(lines: list[bytes]) -> list[bytes] | None:
    parts = list(_parts(b"\n".join(lines).split(b"\n")))
    times = Counter(text for place, text in parts if place)
    lone = {text for text, count in times.items() if count == 1}
    folded = [CAPTION, *_merged(parts, lone if len(lone) <= _LONE_SHARE * times.total() else set())]
    return folded if sum(map(len, folded)) + _MIN_SAVING_BYTES <= sum(map(len, lines)) else None


def _parts(lines: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each finding's place and its text, with the indented lines under it. Any other line has no place."""
    at = 0
    while at < len(lines):
        end = at + 1
        if finding := _FINDING.match(lines[at]):
            while end < len(lines) and lines[end][:1].isspace() and not _FINDING.match(lines[end]):
                end += 1
            text = _PADDING.sub(b"  ", finding[2]) if lines[at].startswith(b" ") else finding[2]
            yield finding[1], b"\n".join([text, *lines[at + 1 : end]])
        else:
            yield b"", lines[at]
        at = end


def _merged(parts: list[tuple[bytes, bytes]], lone: set[bytes]) -> Iterator[bytes]:
    """The few findings that are like no other keep their path, so that they stand out and can be copied."""
    path = b""
    for are_findings, run in groupby(parts, key=lambda part: bool(part[0])):
        places: dict[bytes, list[bytes]] = {}
        for place, text in run:
            if not are_findings:
                path = text.removeprefix(HEADING) if text.startswith(HEADING) else b""
                yield text
            elif path and text in lone:
                places[text] = [path + b":" * place[:1].isdigit() + place]
            else:
                places.setdefault(text, []).append(place)
        yield from (b" ".join([*each, text]) for text, each in places.items())
