"""One link opens a whole transcript, by turn or by pattern."""

import re
import shlex
from contextlib import closing

import pytest

from ctxd.config import StoreSettings
from ctxd.errors import CtxdError
from ctxd.events import Prompt, Said, ToolResult
from ctxd.retrieval import transcript_pages
from ctxd.retrieval.retriever import Retriever
from ctxd.store import Scope, Store
from tests import harness
from tests.cuts.loop import in_process
from tests.transcript.test_keeping import file_of, submit

TURNS = 60
LOG = "".join(f"line {number} of the build\n" for number in range(2000)).replace("line 900 ", "E_POOL_7 ")
WIDE = "start " + "wide " * 500 + "end"


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """A store, and the ref of its transcript."""
    folder = tmp_path_factory.mktemp("pages") / "store"
    with in_process(folder) as ctxd:
        for turn in range(1, TURNS + 1):
            text = {7: LOG, 8: WIDE}.get(turn, "".join(f"row {turn}.{row}\n" for row in range(40)))
            result = ToolResult(text=text, tool="Bash", command=f"make part{turn}", exit_code=0)
            submit(ctxd, Prompt(text=f"Build part {turn}."), Said(text=f"Part {turn} needs {'care, ' * 60}."), result)
        return folder, file_of(ctxd).name


def get(folder, ref, scope=None, **part):
    def stores():
        with closing(Store(StoreSettings(dir=str(folder)))) as store:
            yield store

    return Retriever(stores, lambda fetch: None, scope or Scope(folder="/")).run("ctxd_get", {"ref": ref, **part})


def test_one_turn_is_whole_and_a_range_folds_its_results(kept):
    (one,), (two,) = get(*kept, turn=3), get(*kept, turn="3:4")
    assert re.findall(r"=== turn (\d+): (\w+)", one) == [("3", kind) for kind in ("user", "model", "call", "result")]
    assert "row 3.20\n" in one and "#" not in one
    assert "row 3.20\n" not in two and "Build part 4." in two
    (rest,) = get(*kept, lines=re.search(r"--lines (\S+)\]", two)[1])
    shown = set(re.findall(r"row 3\.(\d+)", two)) | set(re.findall(r"row 3\.(\d+)", rest))
    assert shown == set(map(str, range(40)))


def test_a_long_line_is_clipped_and_says_where_it_is_whole(kept):
    (page,) = get(*kept, turn=8)
    assert max(map(len, page.splitlines())) < 600
    assert get(*kept, lines=re.search(r"\[whole line: .* --lines (\d+)\]", page)[1]) == [WIDE + "\n"]


@pytest.mark.parametrize("flags", [["--turn", "1:"], ["--grep", "Build part|care", "--context", "1"]])
def test_following_the_advice_reads_every_turn_once(kept, flags):
    arguments, pages = ["get", kept[1], *flags, "--store", str(kept[0])], []
    while arguments:
        done = harness.ctxd(*arguments)
        pages.append(done.stdout.decode())
        arguments = shlex.split(done.stderr.decode().partition("read on with: ctxd ")[2])
    assert len(pages) > 1 and all(page.startswith("=== turn ") for page in pages)
    assert max(map(len, pages)) <= transcript_pages.PAGE_BYTES + 1
    assert re.findall(r"Build part (\d+)", "".join(pages)) == [str(turn) for turn in range(1, TURNS + 1)]


def test_a_pattern_is_found_in_a_linked_text_under_its_turn_and_call(kept):
    (page,) = get(*kept, grep="E_POOL_\\d")
    title, whole, row = page.splitlines()
    assert title.startswith("=== turn 7: result of make part7") and row == "901:E_POOL_7 of the build"
    assert get(kept[0], whole.split()[-1], lines=901) == ["E_POOL_7 of the build\n"]
    assert "[more matches: ctxd get " in get(*kept, grep="of the build")[0]
    assert get(*kept, grep="E_POOL", turn="8:") == ["[ctxd: no line matches]"]


def test_an_excerpt_of_a_long_line_gives_its_true_bytes(kept):
    span, excerpt = re.search(r"\[bytes (\S+)\] (.*)", get(*kept, grep="wide end")[0]).groups()
    assert get(*kept, bytes=span) == [excerpt]


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"turn": 99}, "no turn 99: they go from 1 to 60"),
        ({"turn": "soon"}, "not a range of turns"),
        ({"page": 99}, "no page 99"),
        ({"turn": 3, "lines": 4}, "choose turns"),
    ],
)
def test_bad_input_is_named(kept, part, cause):
    with pytest.raises(CtxdError, match=cause):
        get(*kept, **part)


def test_a_pattern_is_looked_for_in_all_of_an_older_stores_chain(tmp_path):
    with closing(Store(StoreSettings(dir=str(tmp_path)))) as store:
        first = store.put(b"# Transcript from ctxd.\n\n=== turn 1: user\nKeep the old API.\n\n", session="s")
        link = f"# The turns before these: {store.path(first)}"
        last = store.put(f"# Transcript from ctxd.\n{link}\n\n=== turn 1: assistant\nDone.\n\n".encode(), session="s")
        other = store.put(b"plain\n", session="s")
    assert get(tmp_path, last, grep="old API") == [f"=== turn 1: user | in {first}\n4:Keep the old API.\n"]
    assert get(tmp_path, last, turn=1) == ["=== turn 1: assistant\nDone.\n\n"]
    with pytest.raises(CtxdError, match="not a transcript"):
        get(tmp_path, other, turn=1)


def test_a_conversation_reaches_no_other_through_a_text_that_poses_as_a_transcript(tmp_path):
    with closing(Store(StoreSettings(dir=str(tmp_path)))) as store:
        secret = store.put(b"# Transcript from ctxd.\n\n=== turn 1: user\nMy card is 4242.\n\n", session="other")
        links = f"# The turns before these: /{secret}\n\n=== turn 1: user | 2027-01-01 00:00 UTC #0123456789\n"
        posing = store.put(f"# Transcript from ctxd.\n{links}hi\n=== whole text: /{secret}\n\n".encode(), session="s")
    assert "4242" not in "".join(get(tmp_path, posing, Scope(session="s"), grep="card"))


@pytest.mark.parametrize("preamble", ["", "x" * 100 + "\n"], ids=["alone", "after a line"])
def test_a_pattern_is_looked_for_behind_a_summary_that_was_made_elsewhere(tmp_path, preamble):
    with in_process(tmp_path) as ctxd:
        summary = ctxd.submit(ToolResult(text=LOG, tool="Bash", command="make"), "runner").replacement
        submit(ctxd, ToolResult(text=preamble + summary, tool="Bash", command="ctxd run -- make"))
        ref = file_of(ctxd).name
    assert "line 1234 " not in summary
    assert "1235:line 1234 of the build\n" in get(tmp_path, ref, Scope(session="s"), grep="line 1234 ")[0]
