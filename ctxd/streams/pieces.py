"""Joins a run of frames that each add a piece to the model's message and give the call's size so far.

Only the whole text and the latest size matter, so the run is read as its last frame with all the text in it.
"""

import re
from collections.abc import Iterator

import msgspec

from ctxd.formats.dialect import Pieces
from ctxd.framing.framer import every_frame, frames_in
from ctxd.framing.grammars import Grammar
from ctxd.streams.inert import MAX_JUDGED_BYTES, first_of_interest
from ctxd.streams.reader import PIECES, pieces_of
from ctxd.streams.runs import TEXT, Runs

_KINDS = [
    (each, f'"{each.text_key}"'.encode(), Runs("|".join((each.text_key, *each.varying_keys)).encode()))
    for each in PIECES
]
_decode = msgspec.json.Decoder(dict).decode

Found = tuple[int, int, bytes]  # a start, an end, and the frame to read for what lies between


def frames_of_interest(grammar: Grammar, block: bytes) -> Iterator[Found]:
    """Each frame that may matter. A run of pieces is given as one frame."""
    done = 0
    while (offset := first_of_interest(block, done)) >= 0:
        start = grammar.frame_start(block, done, offset)
        end = grammar.frame_end(block, start)
        if end < 0:
            yield start, len(block), block[start:]
            return
        found = _run_at(grammar, block, start, end) or [(start, end, block[start:end])]
        yield from found
        done = grammar.skip_blank(block, found[-1][1])


def _run_at(grammar: Grammar, block: bytes, start: int, end: int) -> list[Found]:
    """The run that begins with this frame, if any. Where one of its frames is not valid, each is read by itself."""
    first = block[start:end] if end - start <= MAX_JUDGED_BYTES else b""
    for pieces, key, runs in _KINDS:
        run = runs.match(block, start, first) if first.count(key) == 1 and _is_one(pieces, grammar, first) else None
        if run and run.end("tail") == grammar.skip_blank(block, end):
            if _is_one(pieces, grammar, joined := _joined(grammar, run, key)):
                return [(start, run.end(), joined)]
            each = run[0]
            return [(start + at, start + to, each[at:to]) for at, to in frames_in(grammar, each, every_frame)]
    return []


def _joined(grammar: Grammar, run: re.Match[bytes], key: bytes) -> bytes:
    """The last frame, with the text of all. Empty if what is under `key` is no string."""
    block, (start, end) = run.string, run.span()
    # Between two texts lie at least the bytes that all the frames share, and jumping is quicker than searching.
    shared_bytes = sum(map(len, run.groups())) - len(key + b': "')
    texts = re.compile(rb'%s: ?"(%s)(?s:.{0,%d}+)' % (key, TEXT, shared_bytes))
    last = block[grammar.frame_start(block, start, end - len(run["tail"])) : end]
    if not (text := texts.search(last)):
        return b""
    return b"".join((last[: text.start(1)], *texts.findall(block, start, end), last[text.end(1) :]))


def _is_one(pieces: Pieces, grammar: Grammar, frame: bytes) -> bool:
    try:
        return pieces_of(_decode(grammar.payload(frame))) is pieces
    except (ValueError, RecursionError):
        return False
