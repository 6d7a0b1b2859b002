"""Joins a run of frames that each add a piece to the model's message and give the call's size so far.

Only the whole text and the latest size matter, so the run is read as its last frame with all the text in it.
"""

import re
from collections.abc import Iterator

import msgspec

from ctxd.formats.dialect import Pieces
from ctxd.framing.grammars import Grammar
from ctxd.streams.inert import MAX_JUDGED_BYTES, first_of_interest
from ctxd.streams.reader import PIECES, pieces_of
from ctxd.streams.runs import TEXT, Runs

_RUNS = {each: Runs("|".join((each.text_key, *each.varying_keys)).encode()) for each in PIECES}
_decode = msgspec.json.Decoder(dict).decode


def frames_of_interest(grammar: Grammar, block: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The start, end and bytes of each frame that may matter. A run of pieces is given as one frame."""
    done = 0
    while (offset := first_of_interest(block, done)) >= 0:
        start = grammar.frame_start(block, done, offset)
        end = grammar.frame_end(block, start)
        if end < 0:
            yield start, len(block), block[start:]
            return
        end, frame = _joined(grammar, block, start, end) or (end, block[start:end])
        yield start, end, frame
        done = grammar.skip_blank(block, end)


def _joined(grammar: Grammar, block: bytes, start: int, end: int) -> tuple[int, bytes] | None:
    """The end of the run that begins with this frame, and the frame that stands for it."""
    if end - start > MAX_JUDGED_BYTES or not (pieces := _pieces_in(grammar, block[start:end])):
        return None
    key = b'"%s"' % pieces.text_key.encode()
    run = _RUNS[pieces].match(block, start, block[start:end]) if block.count(key, start, end) == 1 else None
    if not run or run.end("tail") != grammar.skip_blank(block, end):
        return None
    # Between two texts lie at least the bytes that all the frames share, and jumping is quicker than searching.
    shared_bytes = sum(map(len, run.groups())) - len(key + b': "')
    texts = re.compile(rb'%s: ?"(%s)(?s:.{0,%d}+)' % (key, TEXT, shared_bytes))
    last = block[grammar.frame_start(block, start, run.end() - len(run["tail"])) : run.end()]
    if not (text := texts.search(last)):
        return None
    frame = b"".join((last[: text.start(1)], *texts.findall(block, start, run.end()), last[text.end(1) :]))
    return (run.end(), frame) if _pieces_in(grammar, frame) else None


def _pieces_in(grammar: Grammar, frame: bytes) -> Pieces | None:
    try:
        return pieces_of(_decode(grammar.payload(frame)))
    except (ValueError, RecursionError):
        return None
