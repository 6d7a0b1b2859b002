"""YAML, such as rendered manifests: the name of every resource, then each value that is new, outermost first."""

import re
from collections import Counter, defaultdict

from ctxd.tiers.summaries.kinds import logs
from ctxd.tiers.summaries.output import Output, indent_of
from ctxd.tiers.summaries.rarity import choose_odd_fields
from ctxd.tiers.summaries.selection import Selection

_MAX_LINES = 50_000
_MAX_RANKED = 2000
_YAML_SHARE, _NESTED_SHARE = 0.75, 0.4
_MIN_NAMES = 3
_NAME, _KIND = 0.8, 0.78
_BYTES_A_NAME = 130  # with its kind and the lines above it
_YAML = re.compile(rb" *+(?:- |# |---$|[\w./\"-]++:(?: |$))")
_NAMING = re.compile(rb"([ -]*+)(name|kind): +(\S+)$")


def choose(output: Output) -> Selection | None:
    if output.failed or output.share(_YAML.match) < _YAML_SHARE or output.share(indent_of) < _NESTED_SHARE:
        return None
    lines = output.plain_lines[:_MAX_LINES]
    names, kinds = _outermost(lines)
    if len(names) < _MIN_NAMES:
        return None
    selection = logs.choose(output)
    selection.is_log = False
    choose_odd_fields(output, selection)
    selection.want_run(names, _NAME, 0.9999)
    selection.want_run(kinds, _KIND, 0.9999)
    times = Counter(lines)
    firsts = {line: at for at, line in reversed(list(enumerate(lines))) if line.strip()}
    new = sorted(firsts.values(), key=lambda at: (times[lines[at]] > len(names) // 4, indent_of(lines[at]), at))
    selection.rest = [*new[:_MAX_RANKED], *range(min(len(lines), _MAX_RANKED))]
    labels = (
        map(b"/".join, zip(kinds.values(), names.values(), strict=True)) if len(kinds) == len(names) else names.values()
    )
    listed = [label.decode(errors="ignore") for label in labels]
    selection.list_unless_quoted(f"{len(listed)} names", listed, _BYTES_A_NAME)
    return selection


def _outermost(lines: list[bytes]) -> tuple[dict[int, bytes], dict[int, bytes]]:
    """The names and the kinds of the resources, by their lines. Deeper ones are of a resource's parts."""
    found: dict[bytes, dict[int, dict[int, bytes]]] = {b"name": defaultdict(dict), b"kind": defaultdict(dict)}
    for at, line in enumerate(lines):
        if field := _NAMING.match(line):
            found[field[2]][len(field[1])][at] = field[3]
    names, kinds = (
        next((each[depth] for depth in sorted(each) if len(each[depth]) >= _MIN_NAMES), {}) for each in found.values()
    )
    return names, kinds
