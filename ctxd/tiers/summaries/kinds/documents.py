"""Markdown and manuals: the headings, how each section starts, and what the text itself stresses."""

import re

from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.selection import Selection

_HEADING = re.compile(rb"\n#{1,4} [^\n]{1,200}\n\n")
_SUBHEADING = re.compile(rb"\n\n#{2,4} \S")
_STRESSED = re.compile(
    r"\W{0,6}(?i:note|warning|important|caution|breaking|deprecated|danger|security)|.{0,8}(?:주의|경고|注意|警告|重要)".encode()
)
_MAX_LINES = 30_000
_SAMPLE_BYTES, _SAMPLE_LINES = 10_000, 60
_PROSE_SHARE, _HEADED_SHARE, _CODE_SHARE = 0.5, 0.2, 0.3
_BYTES_A_SENTENCE = 500
_SENTENCE_END = re.compile(rb"[a-z)\xa0-\xbf][.?!](?:\s|$)|\xe3\x80\x82")
_PROSE = re.compile(rb"(?:[A-Za-z\x80-\xff][a-z'\x80-\xff]*+[,.;:]? ){6}|[\xe3-\xed][\x80-\xff]{35}")
_CODE = re.compile(
    rb"\s*+(?:(?:def|class|func|fn|function|import|from|return|if|for|const|let|var|public|private|#include|else)\b"
    rb"|[})]+[;,]?$|//|self\.|[\w.]+ :?= )|.*(?:\);|\{)$"
)


def is_prose_or_code(output: Output, share: float = _PROSE_SHARE) -> bool:
    """Sentences that do not repeat themselves, or source code."""
    if output.failed or output.purpose == "plan":
        return False
    # Sentences that differ only in their numbers make a log, unless the call asked for something to read.
    keys = range(len(output.lines)) if output.purpose == "question" else output.shapes
    step = len(output.lines) // _SAMPLE_LINES | 1
    prose = {
        key: len(line)
        for key, line in zip(keys[::step], output.lines[::step], strict=True)
        if _PROSE.search(line, 0, 400)
    }
    start = output.text[:_SAMPLE_BYTES]
    has_sentences = len(_SENTENCE_END.findall(start)) * _BYTES_A_SENTENCE * _PROSE_SHARE >= len(start) * share
    if has_sentences and sum(prose.values()) >= share * sum(map(len, output.lines[::step])):
        return True
    return output.purpose != "search" and output.share(_CODE.match) >= _CODE_SHARE


def choose(output: Output) -> Selection | None:
    start = b"\n" + output.text[:20_000]
    if (
        output.failed
        or output.purpose in ("job", "plan")
        or len(_SUBHEADING.findall(start)) < 2
        or not _HEADING.search(start)
    ):
        return None
    selection = Selection.of(output)
    selection.spend = 1.5
    selection.is_document = is_prose_or_code(output, _HEADED_SHARE)
    fenced = False
    since_heading = sections = 0
    for at, line in enumerate(output.lines[:_MAX_LINES]):
        level = len(line) - len(line.lstrip(b"#"))
        fenced ^= line.startswith(b"```")
        if level and not fenced:
            since_heading, sections = 0, sections + 1
            worth = 1.05 - 0.1 * min(level, 6)
        elif line.strip():
            since_heading += 1
            worth = 0.7 if _STRESSED.match(line) else 0.15 + 0.4 / since_heading
        else:
            continue
        selection.want(at, worth * (0.7 + 0.3 / (1 + sections / 10)))
    return selection
