"""A browser's accessibility tree: the page, its alerts and headings, and what can be acted on."""

import re
from collections import Counter

from ctxd.tiers.summaries.alarms import find_alarms
from ctxd.tiers.summaries.output import Output, indent_of
from ctxd.tiers.summaries.rarity import rare_lines
from ctxd.tiers.summaries.selection import Selection

_NODE = re.compile(rb"\s*+(?:- '?|uid=\S+ |\[\d+\] )(/?[A-Za-z]+)( \"[^\"]*+\")?")
_ROLES = {
    role: worth
    for roles, worth in (
        (b"alert alertdialog dialog status rootwebarea", 0.95),
        (b"heading textbox searchbox combobox", 0.8),
        (b"button checkbox radio switch tab slider spinbutton", 0.7),
        (b"link menuitem columnheader", 0.45),
        (b"paragraph text statictext row", 0.4),
        (b"generic listitem cell option img strong code", 0.3),
        (b"/url list group rowgroup", 0.1),
    )
    for role in roles.split()
}
_MERE_BOX = re.compile(rb"\s*- (?:generic|list|rowgroup|table|group)(?: \[[^\]]*\])*:")
_STATE = re.compile(rb"\[(?:active|checked|selected|expanded|invalid|disabled)")
_MAX_RARE = 60
_MAX_LINES = 30_000


def choose(output: Output) -> Selection | None:
    if output.share(lambda line: (node := _NODE.match(line)) and node[1].lower() in _ROLES) < 0.5:
        return None
    selection = Selection.of(output, headed=False)
    parents = output.headings.parents
    selection.needs = lambda at: [above for above in parents(at) if not _MERE_BOX.fullmatch(output.lines[above])]
    roles: Counter[bytes] = Counter()
    alert_depth = None
    for at, line in enumerate(output.lines[:_MAX_LINES]):
        if not (node := _NODE.match(line)) or line.startswith(b"- Page "):
            selection.want(at, 0.7 if line.strip(b"` ") else 0)
            continue
        role, depth = node[1].lower(), indent_of(line)
        worth = _ROLES.get(role, 0.3)
        if alert_depth is None or depth <= alert_depth:
            alert_depth = depth if worth > 0.9 and role != b"rootwebarea" else None
        if not node[2] and b": " not in line and worth < 0.7:
            continue
        roles[role] += 1
        worth *= 0.5 + 0.5 / (1 + roles[role] / 10)
        worth *= 0.4 if output.first_of_shape[output.shapes[at]] < at else 1
        selection.want(at, max(worth, 0.75 * (alert_depth is not None), 0.6 * bool(_STATE.search(line))))
    for at, weight in find_alarms(output).items():
        if output.first_of_shape[output.shapes[at]] == at:
            selection.want(at, 0.8 * weight)
    for at in rare_lines(output)[:_MAX_RARE]:
        if (node := _NODE.match(output.lines[at])) and node[1].lower() in (b"cell", b"gridcell"):
            selection.want_run(range(at, max(-1, at - 6), -1), 0.5, 0.97)  # and the start of its row
    selection.spend = 1.6  # an agent can act only on what it is shown
    return selection
