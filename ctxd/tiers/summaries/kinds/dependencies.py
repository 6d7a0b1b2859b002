"""Dependency trees: every conflict under the packages that bring it, then the tree from its top."""

import re
from collections import defaultdict
from typing import NamedTuple

from ctxd.tiers.summaries.kinds import logs
from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.selection import Selection

_MAX_LINES = 50_000
_MAX_RANKED = 2000
_TREE_SHARE, _TREE_SHARE_IF_FAILED = 0.08, 0.5  # of the lines; the others may be downloads
_CONFLICT, _DIRECT, _REPEATED_CONFLICT, _OTHER_VERSION, _AROUND = 1.0, 0.85, 0.83, 0.8, 0.8
_BYTES_A_CONFLICT = 200  # with the packages above it
_BRANCH = re.compile(
    r"((?:\[\w+\] )?(?>│|\xc2\xa0|[| ](?!--)){0,200}+)(?:(?:├|└)(?>─|┬)++ ?|[+\\`|]-{1,3}+ ?|- (?=\S+ \[req))".encode()
)
_PACKAGE = re.compile(rb"\(?(?:UNMET [A-Z ]+ )?(@?[^\s@]+?)(?:@|:| v?|==| \[req.*: | -> )[~^]?(\d+\.[\w.+-]+)(.*)")
_TROUBLE = re.compile(rb"conflict|-> \d|invalid|extraneous|missing|FAILED|overridden")
_PLAIN_TROUBLE = re.compile(rb"UNMET (?!OPTIONAL)| for conflict| FAILED")  # however the version is written
_VERSION = re.compile(rb"\d+\.[\w.+-]+")


class _Entry(NamedTuple):
    parents: tuple[int, ...]
    name: bytes
    versions: list[bytes]
    is_conflict: bool


def choose(output: Output) -> Selection | None:
    least = _TREE_SHARE_IF_FAILED if output.failed else _TREE_SHARE
    if output.purpose == "search" or (output.failed and output.has_steps) or output.share(_package_in) < least:
        return None
    entries = _entries(output.plain_lines[:_MAX_LINES])
    if sum(len(entry.parents) > 1 for entry in entries.values()) < 5:
        return None  # a flat list, as an install prints
    versions: dict[bytes, dict[bytes, int]] = defaultdict(dict)
    conflicts: dict[tuple[bytes, ...], int] = {}
    for at, entry in entries.items():
        for version in entry.versions:
            versions[entry.name].setdefault(version, at)
        if entry.is_conflict:
            conflicts.setdefault((entry.name, *entry.versions), at)
    several = {name: found for name, found in versions.items() if len(found) > 1}
    firsts = {at for found in versions.values() for at in found.values()}
    selection = _around(output, entries)
    selection.want_run((at for at, entry in entries.items() if entry.is_conflict), _REPEATED_CONFLICT, 0.998)
    selection.want_run(conflicts.values(), _CONFLICT, 0.9999)
    selection.want_run((at for at in sorted(firsts) if len(entries[at].parents) == 1), _DIRECT, 0.995)
    selection.want_run((at for found in several.values() for at in found.values()), _OTHER_VERSION, 0.9999)
    selection.rest = sorted(
        entries, key=lambda at: (not entries[at].is_conflict, at not in firsts, len(entries[at].parents))
    )[:_MAX_RANKED]
    in_conflict = {name for name, *_ in conflicts}
    names = sorted(several, key=lambda name: name not in in_conflict)
    listed = [b" ".join([name, *several[name]]).decode(errors="ignore") for name in names]
    selection.list_unless_quoted(f"{len(listed)} packages in several versions", listed, _BYTES_A_CONFLICT)
    return selection


def _around(output: Output, entries: dict[int, _Entry]) -> Selection:
    """What the lines outside the tree are worth, as in any log."""
    selection = logs.choose(output)
    selection.is_log, selection.is_ranked = False, True
    selection.worth = {at: _AROUND * min(1, worth) for at, worth in selection.worth.items() if at not in entries}
    selection.explains = {at: other for at, other in selection.explains.items() if at not in entries}
    selection.needs = lambda at: entries[at].parents if at in entries else ()
    return selection


def _entries(lines: list[bytes]) -> dict[int, _Entry]:
    """An entry's first parent is the line that opens its tree."""
    entries = {}
    path = {-1: 0}  # the latest line at each depth
    is_announced = False  # some tools list their conflicts first, under a warning
    for at, line in enumerate(lines):
        if not (branch := _BRANCH.match(line)):
            path = {-1: at}
            is_announced = b"onflict" in line or (is_announced and bool(line.strip(b"- ")))
            continue
        depth = len(branch[1].decode())
        path = {less: above for less, above in path.items() if less < depth}
        name, version, remark = found.groups() if (found := _package_in(line)) else (line[branch.end() :], b"", b"")
        is_marked = bool(_TROUBLE.search(remark))
        versions = [version, *(_VERSION.findall(remark) if is_marked else ())]
        is_conflict = is_marked or is_announced or bool(_PLAIN_TROUBLE.search(line))
        entries[at] = _Entry(tuple(path.values()), name, versions, is_conflict)
        path[depth] = at
    return entries


def _package_in(line: bytes) -> re.Match[bytes] | None:
    return (branch := _BRANCH.match(line)) and _PACKAGE.match(line, branch.end(), branch.end() + 400)
