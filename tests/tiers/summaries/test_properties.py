import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries import bytes_outside_summaries, excerpt
from tests.tiers.summaries.reading import L1_BYTES, LINK, assert_quotes, body, routine, summary_of

WORDS = [
    *("error:", "FAILED", "warning:", "ok", "at", "src/a.py:12:", "1)", "exit code 2", "Traceback (", "12", "0", "a,b"),
    *("실패", "错误", "エラー", "✓", "  ", "\t", "-->", "## ", "diff --git", "@@", "+", "- link", "|", "x" * 300, "."),
]
NOISE = ["\x1b[31m", "\x1b", "\r", "\0", "\ud800", "\u2028", "<html>", "<", ">", '{"a":', "[", "]", "}", '"', "[ctxd: "]
exit_codes = st.sampled_from([None, 0, 1])


def outputs(words):
    line = st.lists(st.sampled_from(words), max_size=8).map(" ".join)
    runs = st.lists(st.tuples(line, st.sampled_from([1, 1, 1, 5, 60])), min_size=1, max_size=40)
    return runs.map(lambda runs: "".join(f"{line}\n" * times for line, times in runs))


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | outputs(WORDS[:6]),
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(st.text(max_size=5), inner, max_size=12),
    max_leaves=40,
)
anything = outputs(WORDS + NOISE) | st.text() | json_values.map(lambda value: json.dumps({"k": [value] * 9}))


@given(anything, exit_codes)
def test_any_text_gets_a_bounded_well_formed_summary(text, exit_code):
    summary = summary_of(text, exit_code=exit_code)
    size, original = len(summary.encode()), len(text.encode("utf-8", "surrogatepass"))
    assert size <= L1_BYTES
    assert size < original or original < 1024
    assert summary == summary_of(text, exit_code=exit_code)
    assert f" {LINK} " in summary.split("\n")[-2]
    assert not set(summary) & set("\0\x01\x02\x1b\r")
    assert bytes_outside_summaries(summary) == 0


@given(outputs(WORDS), exit_codes)
def test_only_the_original_is_quoted_and_every_gap_is_marked(text, exit_code):
    text = f"first line\n{text}last line\n"
    summary = summary_of(text, exit_code=exit_code)
    assert_quotes(summary, text)
    quoted = [line for line in body(summary) if not line.startswith("[failed: ")]
    assert (quoted[0], quoted[-1]) == ("first line", "last line")


@given(anything, st.integers(200, 16_000), exit_codes)
def test_an_excerpt_keeps_to_its_limit(text, limit, exit_code):
    assert len(excerpt(text, limit, Focus(exit_code=exit_code)).encode()) <= limit


def test_an_excerpt_with_room_is_the_whole():
    assert excerpt(routine(20), 2000, Focus()) == routine(20).rstrip()


HOSTILE = {
    "one huge line": lambda: "x" * 9_000_000,
    "a million tiny lines": lambda: "a\n" * 600_000,
    "deep arrays": lambda: "[" * 200_000 + "]" * 200_000,
    "deep objects": lambda: '{"a":' * 400 + json.dumps("x" * 100_000) + "}" * 400,
    "unfinished escapes": lambda: "\x1b[\x1b]" * 200_000,
    "spaces": lambda: (" " * 2900 + "x\n") * 500,
    "open tags": lambda: "<html>" + "<" * 300_000 + ">",
    "digits": lambda: ("error " + "1" * 2900 + "\n") * 500,
    "openings": lambda: "[ctxd: excerpt of " * 100_000,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_text_built_to_be_slow_is_summarised(name):
    text = HOSTILE[name]()
    assert len(summary_of(text, exit_code=1).encode()) <= L1_BYTES
    assert bytes_outside_summaries(text) == len(text)


@pytest.mark.parametrize("separator", ["\n", "; "])
def test_a_failure_deep_in_a_huge_output_is_found_and_placed(separator):
    text = (routine(130_000) + "fatal: the ledger is locked\n" + routine(130_000)).replace("\n", separator)
    summary = summary_of(text, exit_code=1)
    assert "fatal: the ledger is locked" in summary
    assert_quotes(summary, text)
