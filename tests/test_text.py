import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.retrieval.paging import page
from ctxd.text import clip, plain
from ctxd.tiers.summaries import add_notes
from tests.tiers.summaries.reading import REF, routine, summary_of

LINKED = "error: see \x1b]8;;https://example.test/E1\x1b\\the \x1b[1mmanual\x1b(B\x1b[m\x1b]8;;\x07 first"
SHOWN = "error: see the manual first"


def test_a_hyperlink_leaves_only_its_words_wherever_it_is_shown_or_searched():
    summary = summary_of(f"{routine(300)}{LINKED}\n{routine(300)}")
    assert plain(LINKED) == SHOWN
    assert f"\n{SHOWN}\n" in summary
    assert f"\n| {SHOWN}\n" in add_notes(summary, LINKED, 6000)
    assert b"manual" in page(LINKED.encode(), REF, grep=SHOWN).body


@pytest.mark.parametrize("failure", ["Segmentation fault", "Killed", "worker ran out of memory", "치명적 결함"])
def test_a_failure_in_a_log_too_large_to_read_whole_is_kept(failure):
    half = routine(1000) * 120
    assert failure in summary_of(f"{half}{failure}\n{half}")


@given(st.text(), st.integers(0, 60))
def test_a_clipped_text_keeps_to_its_limit(text, limit):
    assert len(clip(text, limit).encode()) <= limit
    assert clip(text, len(text.encode())) == text
