"""Search hits: every file with its count, then the definitions, the hits of another shape, and some from each file."""

import re
from collections import Counter, defaultdict
from itertools import islice

from ctxd.tiers.summaries.hit_lines import hit_in
from ctxd.tiers.summaries.kinds.diagnostics import SEVERITY
from ctxd.tiers.summaries.kinds.diffs import GENERATED
from ctxd.tiers.summaries.matches import Terms
from ctxd.tiers.summaries.output import RED, Output
from ctxd.tiers.summaries.selection import Selection, best_first

_MAX_LINES = 50_000
_HITS_SHARE, _HITS_SHARE_IF_ASKED = 0.8, 0.5
_HITS_SHARE_AMID_NOTICES = 0.1  # such as "binary file matches" or "Permission denied"
_GROUPED_SHARE = 0.4
_MAX_SHOWN_LINES = 2000
_MAX_ODD = 30
_ODD, _DEFINES, _NO_HIT, _FIRST_OF_FILE, _OTHER = 0.9, 0.8, 0.75, 0.5, 0.4
_NAMED, _GENERATED_SHARE = 0.85, 0.85
_NEXT_TURN = 0.99  # steep enough that a file's long early hit beats another's short late one
_NUMBERED = re.compile(rb"\s*(?:Line |L)?\d+([:-])")
_PLACE = re.compile(rb"\d*[:-](?:\d+:)?")
_DEFINITION = re.compile(
    rb"\s*(?:(?:export|pub|public|async|static) )*(?:def|class|fn|func|function(?! \()|struct|interface|type) "
)
_KEYWORD = re.compile(rb"\s*(if|for|while|return|import|from|assert|raise|throw|del|case|switch)\b")
_NAMES = bytes([*range(48, 58), *range(65, 91), *range(97, 123), *b"_. \t", *range(128, 256)])


def choose(output: Output) -> Selection | None:
    asked = output.purpose == "search"
    if (output.failed and not asked) or output.purpose == "job":
        return None
    share = output.share(lambda line: line == b"--" or (not line.endswith(b":") and hit_in(line.replace(RED, b""))))
    if share >= (_HITS_SHARE_IF_ASKED if asked else _HITS_SHARE):
        if not asked and (
            len(output.sample) < 10 or output.share(lambda line: SEVERITY.search(line) or b"::" in line) >= 0.5
        ):
            return None
        return _choose_inline(output)
    if asked and output.share(_NUMBERED.match) >= _GROUPED_SHARE:
        return _choose_grouped(output)
    return _choose_inline(output) if asked and share >= _HITS_SHARE_AMID_NOTICES else None


def _choose_inline(output: Output) -> Selection:
    """Each hit begins with its file's path."""
    selection = Selection.of(output, headed=False)
    files: dict[bytes, dict[int, bytes]] = defaultdict(dict)
    others = []
    for at, line in enumerate(output.lines[:_MAX_LINES]):
        hit = hit_in(line[:1000].replace(RED, b""))
        if hit and not hit.is_context:
            files[hit.path][at] = _PLACE.sub(b"", hit.rest, 1)
        elif not hit and line != b"--":
            others.append(at)
    counts = Counter({path: len(hits) for path, hits in files.items()})
    if output.is_partial or len(output.lines) > _MAX_LINES:
        every = map(hit_in, output.whole_text().replace(RED, b"").split(b"\n"))
        counts = Counter(hit.path for hit in every if hit and not hit.is_context)
    selection.count_files(f"{counts.total()} hits in {len(counts)} files", counts)
    selection.want_run(others[:10], _NO_HIT, 0.92)
    _choose_from_files(files, output, selection)
    return selection


def _choose_grouped(output: Output) -> Selection:
    """Hits stand under a line that names their file, or all come from one file."""
    selection = Selection.of(output, headed=False)
    files: dict[bytes, dict[int, bytes]] = defaultdict(dict)
    headings: dict[int, list[int]] = {}
    path = b""
    heading: list[int] = []
    for at, line in enumerate(output.lines):
        line = line[:1000].replace(RED, b"")
        if numbered := _NUMBERED.match(line):
            headings[at] = heading
            if numbered[1] == b":":
                files[path][at] = line[numbered.end() :]
        elif line.strip(b"- "):
            path, heading = line.strip().removeprefix(b"File: ").removesuffix(b":"), [at]
    selection.needs = lambda at: headings.get(at, [])
    counts = Counter({path: len(hits) for path, hits in files.items()})
    if b"" not in counts and not output.is_partial:
        selection.count_files(f"{counts.total()} hits in {len(counts)} files", counts)
    _choose_from_files(files, output, selection)
    return selection


def _choose_from_files(files: dict[bytes, dict[int, bytes]], output: Output, selection: Selection) -> None:
    selection.is_ranked = True
    texts = {at: text for hits in files.values() for at, text in hits.items()}
    selection.want_run((at for at, text in texts.items() if _DEFINITION.match(text)), _DEFINES, 0.98)
    for at, rarity in _odd(texts):
        selection.want(at, _OTHER + (_ODD - _OTHER) * rarity**2)
    # The files take turns, so that one with many hits hides none of another's few.
    for place, (path, hits) in enumerate(list(files.items())[:500]):
        worth = (_FIRST_OF_FILE - 0.05 * place / 500) * (_GENERATED_SHARE if GENERATED.search(path) else 1)
        selection.want_run(islice(hits, max(2, 1000 // len(files))), worth, _NEXT_TURN)
    for path in Terms(output.focus, is_log=True).files_named(files):
        selection.want_run(islice(files[path], 500), _NAMED, 0.999)
    selection.want_run(range(min(len(selection.lines), 500)), _OTHER, 0.999)
    ranked = best_first((worth, at) for at, worth in selection.worth.items())
    selection.rest = [*(at for _, at in ranked), *range(min(len(selection.lines), _MAX_SHOWN_LINES))]


def _odd(texts: dict[int, bytes]) -> list[tuple[int, float]]:
    """The first hit of each rare shape, which is its punctuation and its opening keyword, and how rare that is."""
    shapes = {at: (_KEYWORD.findall(text[:40])[:1], text[:200].translate(None, _NAMES)) for at, text in texts.items()}
    keys = {at: b" ".join([*keyword, marks]) for at, (keyword, marks) in shapes.items()}
    times = Counter(keys.values())
    firsts = {key: at for at, key in reversed(keys.items())}
    rare = sorted((times[key], at) for key, at in firsts.items() if times[key] <= max(1, len(texts) // 30))
    return [(at, min(1, 8 / len(rare)) ** 0.5 / n**0.2) for n, at in rare[:_MAX_ODD]]
