"""File listings: something from every folder, widest first, with counts."""

import re
from collections import Counter, defaultdict
from itertools import islice

from ctxd.tiers.summaries.columns import odd_rows
from ctxd.tiers.summaries.failures import list_alarms
from ctxd.tiers.summaries.matches import Terms
from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.overview import names_line
from ctxd.tiers.summaries.rarity import choose_rare, keep_if_short
from ctxd.tiers.summaries.selection import Selection

_MAX_LINES = 50_000
_MAX_FILLER_LINES = 1000
_MAX_NAMES = 3000
_PATH = re.compile(rb"(?:[A-Z]:)?[^\s:\"<>=,]+(?: [^\s:\"<>=,]+)?$")
_TEST_ID = re.compile(rb"(\S{1,400}?\.\w{1,4})::")
_ENTRY = re.compile("[-dlcbps][-rwxsStT]{9}|(?:│|\u00a0|[| ]){0,99}(?:├|└|[|`]--)".encode())


def choose(output: Output) -> Selection | None:
    asked = output.purpose == "search"
    if (output.failed and not asked) or len(output.sample) < 10:
        return None
    lines = output.lines[:_MAX_LINES]
    selection = Selection.of(output)
    if output.share(_PATH.match) >= 0.9 and output.share(lambda line: b" " in line) < 0.2:
        _choose_paths(lines, selection)
        _name_all(output, selection)
    elif output.purpose == "question" and output.share(_TEST_ID.match) >= 0.9:
        _choose_tests(output, selection)
    elif output.share(_ENTRY.match) >= (0.35 if asked else 0.7):
        _choose_entries(lines, selection)
        _choose_odd_entries(lines, selection)
        choose_rare(output, selection, 1)
    else:
        return None
    if output.failed or not asked:  # else "error" is what was looked for
        list_alarms(output, selection)
    keep_if_short(output, selection)
    selection.want_run(range(len(lines)), 0.3, 0.99)
    selection.want_run(range(min(len(lines), _MAX_FILLER_LINES)), 0.1, 1)
    if not selection.overview:
        selection.rest = range(min(len(lines), _MAX_FILLER_LINES))
    return selection


def _choose_paths(lines: list[bytes], selection: Selection) -> None:
    under: dict[bytes, list[int]] = defaultdict(list)
    paths = [line.replace(b"\\", b"/")[:500] for line in lines]
    rooted = [path for path in paths if b"/" in path and b" " not in path]
    root = _common_folder(min(rooted), max(rooted)) if rooted else b""
    for at, path in enumerate(paths):
        parts = path.removeprefix(root).split(b"/", 3)
        for depth in range(1, min(len(parts), 3) + 1):
            under[b"/".join(parts[:depth])].append(at)
    for folder, members in under.items():
        depth = folder.count(b"/")
        weight = (0.8, 0.35, 0.2)[depth] * (1 if len(members) > 1 else 0.75)
        selection.want(members[0], weight)
        if len(members) > 3 and members[0] not in selection.notes and not depth:
            selection.notes[members[0]] = f"{len(members)} under {(root + folder)[-100:].decode(errors='ignore')}"


def _name_all(output: Output, selection: Selection) -> None:
    if len(output.lines) > _MAX_NAMES or output.is_partial:
        return
    folders: dict[bytes, list[bytes]] = defaultdict(list)
    for line in filter(None, output.plain_lines):
        start = line.rfind(b"/", 0, -1) + 1
        folders[line[:start]].append(line[start:])
    if len(folders) > 1 or b"" not in folders:
        selection.overview.append(lambda room: names_line(folders, room))


def _choose_tests(output: Output, selection: Selection) -> None:
    """A runner's list of tests: every file with its count, and the files take turns."""
    files: dict[bytes, list[int]] = defaultdict(list)
    for at, line in enumerate(output.lines):
        if found := _TEST_ID.match(line):
            files[found[1]].append(at)
    counts = Counter({path: len(tests) for path, tests in files.items()})
    selection.count_files(f"{counts.total()} tests in {len(counts)} files", counts)
    named = Terms(output.focus, is_log=True).best_lines(list(files))
    worths = {at: worth for worth, at in named}
    for place, tests in enumerate(islice(files.values(), _MAX_FILLER_LINES)):
        firsts = {output.lines[at].partition(b"[")[0]: at for at in reversed(tests)}  # one for all its parameters
        selection.want_run(sorted(firsts.values()), worths.get(place, 0.5), 0.995)


def _common_folder(first: bytes, last: bytes) -> bytes:
    same = next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
    return first[: first.rfind(b"/", 0, same) + 1]


def _choose_entries(lines: list[bytes], selection: Selection) -> None:
    """`ls -l` and `tree`: folders and shallow entries first."""
    folder_worth = 1.0
    for at, line in enumerate(lines):
        entry = _ENTRY.match(line, 0, 200)
        if not entry:
            is_folder = line.endswith(b":")
            depth = line.count(b"/") - lines[0].count(b"/") if is_folder else 1
            if line.strip() and not line.startswith(b"total "):
                selection.want(at, 0.85 / (1 + max(0, depth) / 2))
                folder_worth = selection.worth[at] / 0.85 if is_folder else folder_worth
        elif line[:1] in b"-dlcbps":
            selection.want(at, folder_worth * (0.7 if line.startswith(b"d") else 0.5))
        else:
            selection.want(at, 0.8 / (1 + len(entry[0].decode(errors="ignore")) // 4))


def _choose_odd_entries(lines: list[bytes], selection: Selection) -> None:
    """Files with an odd mode, owner or size, which stand in the first five fields."""
    files = {at: line.split(None, 5) for at, line in enumerate(lines) if line[:1] == b"-" and _ENTRY.match(line)}
    places = [at for at, fields in files.items() if len(fields) > 5]
    for row, worth in odd_rows(zip(*(files[at][:5] for at in places), strict=True)).items():
        selection.want(places[row], 1.1 * worth)
