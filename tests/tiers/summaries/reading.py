"""Reads a summary back the way its user would."""

import re
from itertools import product

from ctxd.config_sources import Sources
from ctxd.events import ToolResult
from ctxd.formats.calls import tool_call
from ctxd.refs import to_bytes
from ctxd.tiers import arrival, policy
from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries import NOTES_BYTES, Summariser

L1_BYTES = 10240
NAMES = ["".join(letters) for letters in product("ghklmnpr", "iou", "stvwxz")]
REF = "0123456789abcdef0123"
LINK = f"/home/dev/.local/state/ctxd/originals/{REF}"
GAP = re.compile(r"\[… (?:line (\d+)|lines (\d+)-(\d+)|bytes (\d+):(\d+))\]")
COUNT = re.compile(
    r"\[(?:\+\d+ similar|by file.*|failed: .*|all \d+, by folder.*|lines of .*|\d+ (?:names|packages in).*"
    r"|\d+ (?:rows;|under|hits in|tests in|findings|files|lines tell).*)\]"
)
CUT = re.compile(r"\[…\d+ bytes…\]")


def summary_of(text, **focus):
    """The excerpt, whether or not the policy would use one."""
    room = min(L1_BYTES, max(1400, len(text) * 7 // 10))
    return Summariser(to_bytes(text), Focus(**focus), LINK).excerpt(room - NOTES_BYTES)


def shown(text, command=None, *, tool="Bash", arguments=None, request=None, config=b"", room=1, **result):
    """What the model is given for this output."""
    call = tool_call("1", tool, arguments or {"command": command})
    result = ToolResult(text=text, tool=tool, command=call.command, path=call.path, input=call.input, **result)
    data = to_bytes(text)
    terms = policy.decide(result, len(data), Sources().build(config))
    if terms.tier == "L0":
        return text
    return arrival.shorten(data, len(data), terms, Focus.of(result, request, room), LINK).text or text


def body(summary):
    return summary.split("\n")[1:-2]


def routine(count, start=0):
    return "".join(f"worker {n % 7} handled request {n} in {n % 89} ms\n" for n in range(start, start + count))


def plain(line):
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", line)


def assert_quotes(summary, text):
    """Every line is the original's at that place, and lines and gaps together cover the whole."""
    if " --bytes A:B " in summary:
        return assert_quotes_bytes(summary, text)
    originals = text.removesuffix("\n").split("\n")
    at = 0
    for line in body(summary):
        if gap := GAP.fullmatch(line):
            assert int(gap[1] or gap[2]) == at + 1
            at = int(gap[1] or gap[3])
        elif not COUNT.fullmatch(line):
            forms = plain(originals[at]), re.sub(r"(?<=\S)  +", "  ", plain(originals[at]))
            assert any(all(part in form for part in CUT.split(line)) for form in forms), (at, line)
            at += 1
    assert at == len(originals)
    return None


def assert_quotes_bytes(summary, text):
    data = text.encode()
    at = 0
    for line in body(summary):
        if gap := GAP.fullmatch(line):
            assert not data[at : int(gap[4])].strip()
            at = int(gap[5]) + 1
        elif not COUNT.fullmatch(line):
            for part in CUT.split(line):
                at = data.index(part.encode(), at) + len(part.encode())
    assert not data[at:].strip()
