"""Unified diffs and commit logs: every file with its counts, every commit, then changes, each with its other half."""

import re
from bisect import bisect_right
from itertools import compress, count, repeat

from ctxd.tiers.summaries.headings import nearest_above
from ctxd.tiers.summaries.matches import Terms
from ctxd.tiers.summaries.output import RED, Output
from ctxd.tiers.summaries.selection import Selection

_OPENS = re.compile(rb"^(?:commit [0-9a-f]{7,}|diff -\S+ |--- \S[^\n]{0,300}\n\+\+\+ )", re.MULTILINE)
_COMMIT = re.compile(rb"commit [0-9a-f]{7,}")
_WHOLE_FILE = (b"new file", b"deleted file", b"rename ", b"Binary files", b"Only in ")
_HEADERS = (b"diff -", b"index ", b"similarity ", b"old mode", b"new mode", b"commit ", b"Author", b"Date:", b"Merge:")
_STARTS = (b" ", b"+", b"-", b"@@", b"\\", *_WHOLE_FILE, *_HEADERS)
GENERATED = re.compile(rb"lock\b|\.min\.|\.snap\b|\.sum\b|\b(?:vendor|dist|node_modules)/")
_MAX_SECTIONS = 2000
_MAX_SECTION_LINES = 600  # of one file, so that a huge one hides no other
_MAX_READ_LINES = 40_000
_SMALL_CHANGE_LINES = 12
_MAX_CHANGE_LINES = 2000
_FILES_SHARE = 0.7
_NAMED, _ABOUT_COMMIT, _ALL_OF_COMMIT = 0.9, 0.28, 0.75
_SUBJECT, _FILE, _ABOUT_FILE = 0.95, 0.5, 0.6
_NEW_CHANGE, _REPEATED_CHANGE, _CONTEXT = 0.8, 0.25, 0.12


def choose(output: Output) -> Selection | None:
    if not _OPENS.search(output.text, 0, 600) or (output.failed and not _OPENS.match(output.text)):
        return None
    if sum(not line.lstrip(RED).startswith(_STARTS) for line in output.lines[-30:] if line) > 3:
        return None  # another command's output follows
    diff = _Diff(output.plain_lines)
    selection = Selection.of(output, headed=False)
    selection.needs = diff.needs
    selection.is_document = len(diff.commits) <= 1
    if diff.files and selection.is_document:
        listed = _files(output.whole_text().replace(RED, b""))
        selection.list_first(f"{len(listed)} files", listed, _FILES_SHARE)
    starts = sorted({0, *diff.commits, *diff.files})
    sections = list(zip(starts, [*starts[1:], len(diff.lines)], strict=True))[:_MAX_SECTIONS]
    most = max(30, min(_MAX_SECTION_LINES, _MAX_READ_LINES // len(sections)))
    seen: set[bytes] = set()
    names = {at: _name_in(diff.lines[at]) for at in diff.files[:_MAX_SECTIONS]}
    named = Terms(output.focus, is_log=True).files_named(set(names.values()))
    for start, stop in sections:
        age = 1 + max(0, bisect_right(diff.commits, start) - 1) / 12
        if start in names:
            scale = (0.5 if GENERATED.search(diff.lines[start]) else 1) / age / (1 + 0.3 * (len(diff.commits) > 1))
            section = range(start, min(stop, start + most))
            if names[start] in named:
                selection.want_run(range(start, min(stop, start + _MAX_SECTION_LINES)), _NAMED / age, 0.999)
            _choose_changes(output, diff.lines, section, scale, seen, selection)
        else:
            _choose_message(diff, range(start, min(stop, start + most)), age, selection)
    return selection


class _Diff:
    def __init__(self, lines: list[bytes]) -> None:
        self.lines = lines
        self.commits = [at for at in self._starting(b"commit ") if _COMMIT.match(lines[at])]
        self.hunks = self._starting(b"@@")
        pairs = [at for at in self._starting(b"+++ ") if at and lines[at - 1].startswith(b"--- ")]
        self.files = self._starting(b"diff -") or pairs

    def needs(self, at: int) -> list[int]:
        """A line's commit, file and hunk, and the other side of its change."""
        found = nearest_above((self.commits, self.files, self.hunks), at)
        in_hunk = found and self.lines[found[-1]].startswith(b"@@")
        return found + self._other_side(at) if in_hunk and self.lines[at].startswith((b"+", b"-")) else found

    def _starting(self, prefix: bytes) -> list[int]:
        return list(compress(count(), map(bytes.startswith, self.lines, repeat(prefix))))

    def _other_side(self, at: int) -> list[int]:
        """A small change comes whole. In a large one, a line comes with the line at its place on the other side."""
        if self.lines[at].startswith(b"-"):
            middle = self._end_of(b"-", at, 1)
            start = self._end_of(b"-", at, -1) + 1
        else:
            middle = self._end_of(b"+", at, -1) + 1
            start = self._end_of(b"-", middle - 1, -1) + 1
        removed, added = range(start, middle), range(middle, self._end_of(b"+", middle, 1))
        if not removed or not added:
            return []
        if len(removed) + len(added) <= _SMALL_CHANGE_LINES:
            return [*removed, *added]
        place = at - (start if at < middle else middle)
        return [removed[min(place, len(removed) - 1)], added[min(place, len(added) - 1)]]

    def _end_of(self, sign: bytes, at: int, step: int) -> int:
        for _ in range(_MAX_CHANGE_LINES):
            if not 0 <= at < len(self.lines) or not self.lines[at].startswith((sign, b"\\")):
                break
            at += step
        return at


def _files(text: bytes) -> list[str]:
    """Each file's name, and how many lines it gains and loses."""
    has_titles = b"\ndiff -" in b"\n" + text[:100_000]
    listed = []
    for section in (b"\n" + text).split(b"\ndiff -" if has_titles else b"\n+++ ")[1:]:
        title, _, changes = section.partition(b"\n@@")
        name = _name_in(title.partition(b"\n")[0])
        removed = changes.count(b"\n-") - (not has_titles and changes.rpartition(b"\n")[2].startswith(b"--- "))
        state = " deleted" if b"\ndeleted file" in title else " new" if b"\nnew file" in title else ""
        added = changes.count(b"\n+")
        listed.append(f"{name[:300].decode(errors='ignore')}{state} +{added} -{removed}")
    return listed


def _name_in(title: bytes) -> bytes:
    return title.rpartition(b" b/")[2] if b" b/" in title else title.partition(b"\t")[0].rpartition(b" ")[2]


def _choose_message(diff: _Diff, section: range, age: float, selection: Selection) -> None:
    """Where a log shows no changes, the rest of each commit takes their room."""
    lines, rest = diff.lines, _ABOUT_COMMIT / age if diff.files else _ALL_OF_COMMIT / age**0.1
    told = 0
    for at in section:
        if lines[at].startswith(b"    ") and lines[at].strip():
            told += 1
            selection.want(
                at,
                max(_FILE if diff.files else _ALL_OF_COMMIT + 0.05 / age, _SUBJECT / age)
                if told == 1
                else rest / (1 + told / 10),
            )
        elif lines[at].strip():
            selection.want(at, rest)


def _choose_changes(
    output: Output, lines: list[bytes], section: range, scale: float, seen: set[bytes], selection: Selection
) -> None:
    """The first changes of each hunk, and those of a shape not seen before."""
    selection.want(section[0], _FILE * scale)
    hunks = changes = 0
    for at in section[1:]:
        line = lines[at]
        if line.startswith(b"@@"):
            hunks, changes = hunks + 1, 0
        elif hunks and line.startswith((b"+", b"-")) and line[1:].strip():
            changes += 1
            worth = _REPEATED_CHANGE if output.shapes[at] in seen else _NEW_CHANGE
            seen.add(output.shapes[at])
            selection.want(at, scale * worth / (1 + hunks / 20) / (1 + changes / 12))
        elif line.startswith(_WHOLE_FILE) or (line.strip() and not line.startswith(_STARTS)):
            selection.want(at, _ABOUT_FILE * scale)
        elif hunks:
            selection.want(at, _CONTEXT * scale)
