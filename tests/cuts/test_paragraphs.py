from hypothesis import given
from hypothesis import strategies as st

from ctxd.cuts.paragraphs import joined, split

LONG = "This sentence is long enough to stand as a paragraph by itself, without its neighbour."
pieces = st.sampled_from([LONG, "語" * 700, "word " * 200, "\n", "\n\n", "\r\n", "```", "# Title", "12→", " ", "42"])


def texts_of(text):
    return [text[each.start : each.end].strip() for each in split(text)]


@given(st.lists(pieces, max_size=20).map("".join))
def test_paragraphs_are_small_and_in_order_and_all_of_them_give_the_text_back(text):
    found = split(text)
    ends = [at for each in found for at in (each.start, each.end)]
    assert ends == sorted(ends) and all(len(text[each.start : each.end].strip()) < 1000 for each in found)
    assert not found or joined(text, found, range(len(found))) == text


def test_a_heading_stays_with_what_follows_and_code_stands_apart():
    text = f"# Cause\n\n{LONG}\n\n{LONG}\n```\n{LONG}\n\nx = 1\n```\n{LONG}"
    assert texts_of(text) == [f"# Cause\n\n{LONG}", LONG, f"```\n{LONG}\n\nx = 1\n```", LONG]
    assert [each.is_code for each in split(text)] == [False, False, True, False]


def test_a_line_with_no_spaces_is_divided_after_a_sentence():
    assert all(each.endswith("。") for each in texts_of("認証を無効にしました。" * 200))


def test_no_paragraph_is_shown_under_anothers_heading():
    text = f"# Chosen\n{LONG}\n\n# Rejected\n{LONG}\n\nB: {LONG}"
    assert joined(text, split(text), {0, 2}) == f"# Chosen\n{LONG}\n[…]\n# Rejected\n[…]\nB: {LONG}"


def test_an_earlier_gap_stays_marked_once():
    text = f"A: {LONG}\n[…]\nB: {LONG}\n[…]\nC: {LONG}"
    assert joined(text, split(text), {0, 1, 2}) == text
    assert joined(text, split(text), {0, 2}) == f"A: {LONG}\n[…]\nC: {LONG}"


def test_a_line_of_figures_that_is_left_out_is_marked():
    text = f"{LONG}\n\n{'1234 | ' * 20}\n\n{LONG}"
    assert joined(text, split(text), {0, 2}) == f"{LONG}\n[…]\n{LONG}"


def test_of_a_huge_text_only_the_ends_are_offered():
    found = split(f"{LONG}\n\n" * 50_000)
    assert len(found) < 3000 and found[0].start == 0 and found[-1].end > 4_000_000
