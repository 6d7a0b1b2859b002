import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxd.errors import CtxdError
from ctxd.retrieval import grep
from ctxd.retrieval.paging import page

REF = "0123456789abcdef0123"
TEN = b"".join(b"line %d\n" % n for n in range(1, 11))
texts = st.lists(st.sampled_from(["\n", "\r\n", "\r", "\u2028", "\x0c", "a", "한", "😀", "b" * 30]), min_size=1).map(
    "".join
)


def follow(data, **request):
    """Every page, doing as each one says."""
    while True:
        found = page(data, REF, **request)
        yield found.body
        if not found.more or "read on" not in found.more:
            return
        *_, option, span = shlex.split(found.more.partition("read on with: ")[2])
        request |= {"lines": None, "byte_range": None, {"--lines": "lines", "--bytes": "byte_range"}[option]: span}


@given(texts, st.integers(4, 60))
def test_pages_are_bounded_whole_characters_and_add_up_to_the_original(text, max_bytes):
    pages = list(follow(text.encode(), max_bytes=max_bytes))
    assert "".join(body.decode() for body in pages) == text
    assert all(0 < len(body) <= max_bytes for body in pages)


@given(texts, st.integers(1, 6), st.integers(0, 6), st.integers(1, 60))
def test_lines_count_newlines_only(text, first, extra, max_bytes):
    data = text.encode() + b"\n" * 6
    wanted = b"".join(line + b"\n" for line in data.split(b"\n")[:-1][first - 1 : first + extra])
    assert b"".join(follow(data, lines=f"{first}:{first + extra}", max_bytes=max_bytes)) == wanted


def test_a_line_far_into_a_large_original():
    data = b"\n".join(b"%d" % n for n in range(1, 100_001))
    assert page(data, REF, lines="76543:76544").body == b"76543\n76544\n"
    assert page(data, REF, lines="100000:999999").body == b"100000"


@pytest.mark.parametrize(
    ("span", "numbers"), [("2:3", [2, 3]), ("2-3", [2, 3]), (" 2,3 ", [2, 3]), ("4", [4]), ("9:", [9, 10]), (":1", [1])]
)
def test_ways_to_write_a_range(span, numbers):
    assert page(TEN, REF, lines=span).body == b"".join(b"line %d\n" % n for n in numbers)


def test_bytes_count_from_zero_and_include_both_ends():
    assert [page(TEN, REF, byte_range=span).body for span in ("0:3", "5", "68:")] == [b"line", b"1", b"10\n"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"lines": "0:3"}, "count from 1"),
        ({"lines": "5:2"}, "ends before"),
        ({"lines": "11"}, "the last is 10"),
        ({"lines": "-3"}, "not a range"),
        ({"lines": ""}, "not a range"),
        ({"lines": "9" * 5000}, "not a range"),
        ({"byte_range": "71:"}, "past the end"),
        ({"lines": "1", "byte_range": "1"}, "not both"),
        ({"grep": "("}, "not a regular expression"),
        ({"grep": "(" * 3000 + ")" * 3000}, "not a regular expression"),
        ({"grep": "a", "context": -1}, "context"),
        ({"pointer": "/a"}, "not JSON"),
        ({"pointer": "a"}, "starts with a slash"),
    ],
)
def test_a_bad_request_names_its_cause(request_, cause):
    with pytest.raises(CtxdError, match=cause):
        page(TEN, REF, **request_)


def test_grep_numbers_its_lines_and_marks_context_and_gaps():
    assert page(TEN, REF, grep="[237]$", context=1).body.decode().splitlines() == (
        ["1-line 1", "2:line 2", "3:line 3", "4-line 4", "--", "6-line 6", "7:line 7", "8-line 8"]
    )
    assert page(TEN, REF, grep="1", lines="2:").body == b"10:line 10\n"
    assert (page(TEN, REF, grep="absent").body, page(TEN, REF, grep="absent").more) == (b"", "no line matches")


def test_grep_sees_through_crlf_colours_and_bad_bytes():
    data = b"\xff\r\n\x1b[31mFAILED\x1b[0m " + "시험\r\n".encode()
    assert page(data, REF, grep="^FAILED 시험$").body == b"2:" + data[3:-2] + b"\n"


@settings(max_examples=12)
@given(st.lists(st.booleans(), max_size=14), st.integers(0, 2), st.integers(1, 40))
def test_grep_pages_give_each_match_once(matches, context, max_bytes):
    data = b"".join(b"hit\n" if match else b"other\n" for match in matches)
    rows = b"".join(follow(data, grep="hit", context=context, max_bytes=max_bytes)).splitlines()
    assert [row for row in rows if b"hit" in row] == [b"%d:hit" % n for n, match in enumerate(matches, 1) if match]


@pytest.mark.parametrize("gap", [3, 47, 700])
def test_grep_finds_every_match_within_one_huge_line(gap):
    data = ("first\n" + "".join(f"{'한' * gap}<needle{n}>" for n in range(300))).encode()
    pages = list(follow(data, grep=r"<needle\d+>", max_bytes=30_000 if gap > 3 else 2500))
    assert len(pages) > 1
    assert all(b"".join(pages).count(b"<needle%d>" % n) == 1 for n in range(300))
    for row in pages[0].splitlines():
        place, _, excerpt = row.partition(b"] ")
        assert page(data, REF, byte_range=place.removeprefix(b"2:[bytes ").decode()).body == excerpt


@pytest.mark.parametrize("pattern", ["", "$", "x*", "."])
def test_a_pattern_that_matches_anywhere_still_ends(pattern):
    assert 0 < len(b"".join(follow(b"ab" * 3000, grep=pattern, max_bytes=3000))) < 9000


def test_a_pathological_pattern_is_stopped(monkeypatch):
    monkeypatch.setattr(grep, "DEADLINE_S", 0.5)
    with pytest.raises(CtxdError, match="was stopped"):
        page(b"a" * 200 + b"!", REF, grep="(a+)+$")


DOCUMENT = b'\xef\xbb\xbf{"a/b": {"~": [1.10, {"n": 1e999}]}, "": "x", "log": "one\\ntwo\\n"}\r\n'


@pytest.mark.parametrize(
    ("data", "pointer", "value"),
    [
        (DOCUMENT, "/a~1b/~0/0", b"1.10\n"),
        (DOCUMENT, "/a~1b/~0/1", b'{"n": 1e999}\n'),
        (DOCUMENT, "/", b'"x"\n'),
        (DOCUMENT, "/log", b"one\ntwo\n"),
        (b'HTTP/1.1 200 OK\r\n\r\n{"n": [1]}\nExit code: 0', "/n/0", b"1\n"),
        (b'\x1b[1m{\x1b[0m"n": \x1b[33m3\x1b[0m}', "/n", b"3\n"),
        (b'{"n": 1}\r\n\r\n{"n": 2}\r\n', "/1/n", b"2\n"),
        (b'{"cut": ["\\ud83d", NaN]}', "/cut", b'["\\ud83d", NaN]\n'),
    ],
)
def test_a_pointer_gives_the_value_as_written(data, pointer, value):
    assert page(data, REF, pointer=pointer).body == value


@pytest.mark.parametrize(
    ("data", "pointer", "cause"),
    [
        (DOCUMENT, "/logs", "its keys are: a/b, , log"),
        (DOCUMENT, "/a~1b/~0/2", "it has 2"),
        (DOCUMENT, "/log/0", "neither"),
        (b"[" * 100_000 + b"]" * 100_000, "/0", "too deeply"),
    ],
    ids=range(4),
)
def test_a_pointer_that_misses_says_what_is_there(data, pointer, cause):
    with pytest.raises(CtxdError, match=cause):
        page(data, REF, pointer=pointer)


def test_a_large_value_is_paged_under_its_pointer():
    data = json.dumps({"it's": list(range(500))}).encode()
    assert shlex.join(["--pointer", "/it's"]) in page(data, REF, pointer="/it's", max_bytes=100).more
    assert json.loads(b"".join(follow(data, pointer="/it's", max_bytes=100))) == list(range(500))
