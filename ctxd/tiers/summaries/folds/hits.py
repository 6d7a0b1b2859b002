"""Search hits and diagnostics, with a file's path once above its lines."""

import re

from ctxd.tiers.summaries.hit_lines import Hit, hit_in

HEADING = b"File: "
_FOLDED = re.compile(rb"\d+[:-]|:|\(\d+,\d+\): |" + HEADING)
_NUMBER = re.compile(rb"\d+")


def may_fold(sample: list[bytes]) -> bool:
    return 5 * sum(map(bool, map(hit_in, sample))) >= len(sample) > 1


def fold(lines: list[bytes]) -> list[bytes] | None:
    """The order stays. A file's only line keeps its path, and a line of any other form is left as it is."""
    hits = list(map(hit_in, lines))
    if any(_FOLDED.match(line) for line, hit in zip(lines, hits, strict=True) if not hit):
        return None  # it would pass for one of a file's lines
    runs = _runs(hits)
    folded = list(lines)
    for run in runs:
        if len(run) > 1 or _FOLDED.match(lines[next(iter(run))]):
            for at, hit in run.items():
                folded[at] = hit.rest
            first = next(iter(run))
            folded[first] = HEADING + max((hit.path for hit in run.values()), key=len) + b"\n" + folded[first]
    return folded if folded != lines else None


def _runs(hits: list[Hit | None]) -> list[dict[int, Hit]]:
    """The hits by their places, in runs from one file."""
    runs: list[dict[int, Hit]] = []
    previous = None
    paths: set[bytes] = set()
    for at, hit in enumerate(hits):
        if hit:
            if not previous or not (hit.path in paths or _is_next_line(previous, hit)):
                runs.append({})
                paths = set()
            runs[-1][at], previous = hit, hit
            paths.add(hit.path)
    return runs


def _is_next_line(previous: Hit, hit: Hit) -> bool:
    """Some agents give a hit's path from their folder, and the path of the lines around it from the root."""
    around, match = (previous, hit) if previous.is_context else (hit, previous)
    if not around.is_context or match.is_context or not around.path.endswith(b"/" + match.path):
        return False
    before, after = _NUMBER.match(previous.rest), _NUMBER.match(hit.rest)
    return bool(before and after and int(after[0]) == int(before[0]) + 1)
