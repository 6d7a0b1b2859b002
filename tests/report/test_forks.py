"""A fork's transcript repeats calls of another's, and the total counts them once."""

import json

import pytest

from tests.harness import jsonl
from tests.report.sessions import call, printed, source, transcript
from tests.samples import log_of

SHARED = [call("make", log_of()), *(call(None, source(f"part{n}", 600), "Read") for n in range(8)), "See module_123.c."]
COUNTED = (
    "turns",
    "calls",
    "bytes_before",
    "bytes_after",
    "cuts",
    "missed_turns_at_least",
    "bill_before",
    "bill_after",
)


def save(folder, session, *steps, hour=1):
    """The user speaks again after the model's words."""
    rows = []
    for row in map(json.loads, transcript(*steps, session=session).splitlines()):
        if rows and rows[-1]["type"] == row["type"]:
            rows.append({"type": "user", "sessionId": session, "message": {"role": "user", "content": "Go on."}})
        rows.append(row)
    timed = (row | {"timestamp": f"2026-01-01T{hour:02}:00:{at:02}Z"} for at, row in enumerate(rows))
    (folder / f"{session}.jsonl").write_bytes(jsonl(*timed))
    return folder / f"{session}.jsonl"


def total(*files):
    return json.loads(printed("replay", *files, "--json"))["total"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_session_and_its_fork_add_up_to_the_fork(home, order):
    parent, fork = save(home, "a", *SHARED), save(home, "b", *SHARED, call("make test", log_of(300, 7)), "Done.")
    both, alone = total(*[parent, fork][::order]), total(fork)
    assert alone["costs"] and alone["smaller"][-1]["cuts"]
    assert both == alone | {"sessions": 2, "copied_turns": len(SHARED)}


def test_each_session_is_still_told_whole(home):
    files = save(home, "a", *SHARED[:3], "Yes."), save(home, "b", *SHARED[:3], "No.")
    replayed = json.loads(printed("replay", *files, "--json"))
    first, second = replayed["sessions"]
    assert (first["copied"], second["copied"]["turns"], second["turns"]) == (None, 3, 4)
    assert all(replayed["total"][key] == first[key] + second[key] - second["copied"][key] for key in COUNTED)
    told = printed("replay", *files, "--html", home / "page.html")
    assert all("leaves out 3 turns that forks copied" in text for text in (told, (home / "page.html").read_text()))


def test_sessions_that_only_open_alike_both_count(home):
    files = save(home, "a", *SHARED[:2]), save(home, "b", *SHARED[:2], hour=2), save(home, "c", *SHARED[:2])
    assert (total(*files[:2])["turns"], total(*files)["turns"]) == (4, 4)


def test_codex_gives_the_copies_new_times_but_says_that_it_forked(home):
    def rollout(name, hour, *answers, **meta):
        said = ((role, text) for answer in answers for role, text in (("user", "Go on."), ("assistant", answer)))
        items = [{"type": "message", "role": role, "content": text} for role, text in said]
        rows = [("session_meta", {"id": name, **meta}), *(("response_item", item) for item in items)]
        time = f"2026-01-01T{hour:02}:00:00Z"
        (home / f"{name}.jsonl").write_bytes(jsonl(*({"timestamp": time, "type": k, "payload": p} for k, p in rows)))
        return home / f"{name}.jsonl"

    parent = rollout("a", 1, "One.", "Two.")
    assert total(parent, rollout("b", 2, "One.", "Two.", "Three.", forked_from_id="a"))["turns"] == 3
    assert total(parent, rollout("c", 2, "One.", "Two.", "Three."))["turns"] == 5
