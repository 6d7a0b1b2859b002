"""What a plan or a dry run would remove. The agent may go on to apply it, so each removal is named."""

import re
from collections import Counter
from itertools import compress, count

from ctxd.tiers.summaries.output import RED, Output, indent_of
from ctxd.tiers.summaries.selection import Selection

_WORTH = 2.0  # above every failure and every match
_GAP_BYTES = 24
_ENVELOPE_BYTES = 600
_MAX_LINES_SHARE, _MAX_NAMES_SHARE = 0.6, 0.85  # of the room
_PLAN_SIGNS = (b"dry run", b"dry-run", b"DRY RUN", b"dryrun", b"will be destroyed", b"Would remove", b"be REMOVED")
_REMOVAL = re.compile(
    rb"(?i)(?<![\w./=-])(?:destroy(?:ed|ing)?|delet(?:e|ed|ing|ion)|remov(?:e|ed|ing|al)|remv|prun(?:e|ed|ing)|purg(?:e|ed|ing)?"
    rb"|drop(?:ped|ping)?|truncate|uninstall(?:ed|ing)?|replace[d]?|orphaned)(?![\w./=-]*[\w=/])(?! +=)"
    rb"|^\s{0,2}(?:\[-\]|-/\+|\+/-|-) +(?!-)\S"
)


def is_plan(output: Output) -> bool:
    """Where the command does not say so, the output must, and not merely by quoting a search hit or a change."""
    if output.purpose in ("plan", "search", "question"):
        return output.purpose == "plan" or (output.purpose == "question" and b" to destroy." in output.text)
    return any(sign in output.text for sign in _PLAN_SIGNS) and b"\n@@ " not in output.text


def choose(output: Output, selection: Selection, room: int) -> None:
    if selection.lines is not output.lines or (output.failed and selection.is_log) or not is_plan(output):
        return
    places = _places(output.lines)
    if sum(len(output.lines[at]) + _GAP_BYTES for at in places) <= _MAX_LINES_SHARE * room:
        for at in places:
            selection.want(at, _WORTH)
    else:
        names = _names([output.plain_lines[at] for at in places])
        selection.want_run(places[:3], _WORTH, 1)
        list_names(f"{len(places)} lines tell of a removal", names, selection, room)


def list_names(title: str, names: list[str], selection: Selection, room: int) -> None:
    selection.list_first(title, names, _MAX_NAMES_SHARE)
    size = sum(len(name.encode()) + 2 for name in names)
    selection.names_every_removal = size <= _MAX_NAMES_SHARE * (room - _ENVELOPE_BYTES)


def _places(lines: list[bytes]) -> list[int]:
    """The lines that tell of a removal, and the list under one that announces several."""
    places: dict[int, None] = {}
    for at in compress(count(), map(_REMOVAL.search, (line[:1000].replace(RED, b"") for line in lines))):
        if at - 1 in places and lines[at - 1].lstrip().startswith(b"#"):
            continue  # the comment above has named it
        places[at] = None
        if lines[at].rstrip().endswith(b":"):
            for below in range(at + 1, len(lines)):
                if lines[below].strip() and indent_of(lines[below]) <= indent_of(lines[at]):
                    break
                places[below] = None
    return [at for at in places if lines[at].strip()]


def _names(lines: list[bytes]) -> list[str]:
    """Each line without the words that most of them share."""
    times = Counter(word for line in lines for word in set(line.split()))
    own = (b" ".join(word for word in line.split() if 2 * times[word] <= len(lines)) for line in lines)
    return [name.decode(errors="ignore") for name in dict.fromkeys(own) if name]
