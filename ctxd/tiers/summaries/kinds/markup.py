"""HTML and XML, on many lines or one: the text of a page, the failures and the odd elements of a report."""

import re
from bisect import bisect_right
from itertools import takewhile

from ctxd.tiers.summaries.kinds import logs
from ctxd.tiers.summaries.output import Output, read_pieces
from ctxd.tiers.summaries.rarity import choose_odd_values, choose_rare
from ctxd.tiers.summaries.selection import Selection, best_first

_OPENS = re.compile(rb"^\s{0,8}<(?:\?xml|!doctype|[a-z][\w:-]*[ >])", re.IGNORECASE | re.MULTILINE)
_PAGE = re.compile(rb"<(?:!doctype html|html)\b|\A\s*+<(?:body|div|main|table)\b", re.IGNORECASE)
_INLINE = rb"/|(?:a|b|i|em|strong|code|span|small|sup|sub|abbr|kbd|br|td|th|button|failure|error|skipped)[ >]"
_PIECE = re.compile(rb"[^\n][^<\n]{0,400}+(?>(?:<(?=" + _INLINE + rb")[^<\n]{0,300}+){0,20})\n?|\n")
_TAG = re.compile(rb"<[^<>]*+>?|^[^<>]*+>")
_CODE_EDGE = re.compile(rb"<(/?)(?:script|style|svg|nav|footer)\b", re.IGNORECASE)
_HEADING = re.compile(rb"<(?:title|h([1-6]))\b|role=\"alert|class=\"[^\"]{0,80}(?:error|alert|warning)", re.IGNORECASE)
_CONTROL = re.compile(rb"<(?:form|input|button|select|textarea|meta name=\"description)\b", re.IGNORECASE)
_MAX_PIECES = 30_000
_MAX_ROWS = 20
_MAX_CELLS = 30


def choose(output: Output) -> Selection | None:
    if not _OPENS.search(output.text, 0, 1000) or b">" not in output.text[-200:] or output.text.count(b"<") < 20:
        return None
    if output.share(lambda line: b"<" in line) < 0.25 and not _PAGE.search(output.text, 0, 2000):
        return None
    if max(map(len, output.lines)) > 2000:
        output = read_pieces(output.data, _PIECE, output.focus)
    if _PAGE.search(output.text, 0, 2000) and not output.failed:
        return _choose_text(output)
    selection = logs.choose(output)
    selection.is_log = output.failed or b"<testsuite" in output.text[:2000]
    if not selection.is_log:
        selection.want_run(range(len(output.lines)), 0.3, 0.997)
    return selection


def _choose_text(output: Output) -> Selection:
    selection = Selection.of(output, headed=False)
    hidden = False
    since_heading = 4
    titles: list[int] = []
    selection.needs = lambda at: titles[: bisect_right(titles, at)][-1:]
    for at, line in enumerate(output.lines[:_MAX_PIECES]):
        was_hidden = hidden
        if edges := _CODE_EDGE.findall(line):
            hidden = not edges[-1]
        if hidden or was_hidden:
            continue
        text = _TAG.sub(b"", line).strip()
        if heading := _HEADING.search(line):
            since_heading = 0
            titles += [at] if heading[1] else []
            selection.want_run(
                range(at, min(at + (1 if text else 3), len(output.lines))), 0.9 - 0.08 * int(heading[1] or 0), 0.9
            )
        elif _CONTROL.search(line) and not line.lstrip().startswith((b"<tr", b"<td")):
            selection.want(at, 0.35)
        elif text and not edges:
            since_heading += 1
            density = (len(text) / len(line.strip())) ** 0.5 * min(1, 0.4 + len(text) / 100)
            selection.want(at, density * (0.3 + 0.45 / since_heading))
    choose_odd_values(output, selection)
    if output.text.count(b"<td") * 2 > len(output.lines):  # a table with a cell to a line
        choose_rare(output, selection, 1)
        _complete_rows(output.lines, selection)
    return selection


def _complete_rows(lines: list[bytes], selection: Selection) -> None:
    """A cell says nothing without the rest of its row."""

    def is_cell(at: int) -> bool:
        return 0 <= at < len(lines) and lines[at].lstrip().startswith((b"<td", b"<th>"))

    for worth, at in best_first((worth, at) for at, worth in selection.worth.items() if is_cell(at))[:_MAX_ROWS]:
        for step in (-1, 1):
            for cell in takewhile(is_cell, range(at, at + step * _MAX_CELLS, step)):
                selection.want(cell, worth, at)
