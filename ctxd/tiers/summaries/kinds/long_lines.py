"""Output that is mostly a few huge lines, such as minified code or cut-off JSON, is chosen from in pieces."""

import re

from ctxd.tiers.summaries.kinds import documents, logs
from ctxd.tiers.summaries.output import Output, read_pieces
from ctxd.tiers.summaries.selection import Selection

_HUGE_BYTES = 1000
_FEW = 10
_LINES_OF_A_LOG = 200  # these tell of a failure better than pieces of the dump among them
# Ends at a line's end, else at the end of a record or sentence, else at a space, else between characters.
_PIECE = re.compile(
    rb"[^\r\n]{0,240}+(?:\r?\n|\r)|[^\n]{30,240}?\},|[^\n]{40,240}(?:[.;] |\\n|\xe3\x80\x82)"
    rb"|[^\n]{120,240}[ ,;]|[^\n]{1,240}[\x80-\xbf]{0,3}"
)


def choose(output: Output) -> Selection | None:
    if has_huge_lines(output) or (len(output.lines) <= 2 and output.data.count(b"\r") > _FEW):
        selection = logs.choose(read_pieces(output.data, _PIECE, output.focus))
        selection.is_log = output.failed or output.purpose == "job" or output.data.count(b"\r") > _FEW
        selection.is_document = not selection.is_log and documents.is_prose_or_code(output)
        if not selection.is_log:
            selection.want_run(range(len(selection.lines)), 0.35, 0.995)
        return selection
    return None


def has_huge_lines(output: Output) -> bool:
    if len(output.lines) * 100 > len(output.text) or (output.failed and len(output.lines) > _LINES_OF_A_LOG):
        return False
    huge = [size for size in map(len, output.lines) if size > _HUGE_BYTES]
    return 0 < len(huge) <= _FEW and sum(huge) >= 0.8 * len(output.text)
