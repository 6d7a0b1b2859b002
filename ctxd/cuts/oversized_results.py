"""The last resort: a result that the model has yet to see, and that cannot fit, becomes an excerpt."""

from collections.abc import Mapping

from ctxd.cuts import gists
from ctxd.cuts.indexed import Spot
from ctxd.cuts.stubs import Links
from ctxd.cuts.weights import weight_of
from ctxd.events import ToolResult
from ctxd.history import Words
from ctxd.refs import ref_of, to_bytes
from ctxd.tiers import calls, summaries
from ctxd.tiers.focus import Focus


def shares(sizes: Mapping[Spot, int], room: int) -> dict[Spot, int]:
    """The room for each result that must be shortened. Small ones stay whole, and the others get equal parts."""
    given = {}
    for done, spot in enumerate(sorted(sizes, key=sizes.__getitem__)):
        share = max(0, room) // (len(sizes) - done)
        if sizes[spot] > share:
            given[spot] = share
        room -= min(sizes[spot], share)
    return given


def excerpt(result: ToolResult, room: int, links: Links) -> str:
    text, lines = result.text, result.text.count("\n") + 1
    mark = links.mark(
        f"too large for the window, so most of these {lines:,} lines are", ref_of(to_bytes(text)), in_full=True
    )
    room = int((room - 2 * len(mark)) * len(to_bytes(text)) / weight_of(Words(text)))
    if room <= 0:
        return mark
    if result.has_failed or lines == 1 or not calls.is_read(result.tool, result.command):
        return f"{mark}\n{summaries.excerpt(text, room, Focus.of(result))}"
    # A file is read from its top, and the definitions say where to read on.
    outline = gists.of_source(text, result.path or result.command or "", room // 4)
    start = text[: room - len(outline.encode())].encode(errors="replace")[: room - len(outline.encode())]
    head = start.decode(errors="ignore").rpartition("\n")[0]
    gap = f"[… lines {head.count(chr(10)) + 2 if head else 1}-{lines}{'; the whole defines:' if outline else ''}]"
    return "\n".join(filter(None, (mark, head, gap, outline)))
