"""A transcript has each part once or a mark in its place, when daemons are killed, starved of disk or doubled."""

import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from ctxd.events import Prompt, Said
from ctxd.store import transcripts
from ctxd.transcript import form
from ctxd.transcript.drafts import GAP as GAP_DRAFT
from tests.cuts.loop import in_process
from tests.harness import ctxd, eventually
from tests.store.samples import fill
from tests.store.test_cuts_under_faults import DYING
from tests.transcript.test_keeping import entries, submit

GAP = GAP_DRAFT.entry.heading


def spoken(found):
    return [each.text or each.heading for each in found if "a brief was written" not in each.heading]


def written(daemon):
    """Of the session's transcripts, one after another."""
    files = (daemon.store / "originals").glob("*")
    texts = (each.read_text() for each in files if form.owner_of(each.name, each.read_bytes()) == "s")
    return spoken(entry for text in texts for entry in form.read(text))


def say(daemon, *texts):
    with daemon.connect(session="s") as agent:
        for text in texts:
            agent.send(type="prompt", content=text)


def test_a_prompt_that_was_answered_outlives_a_kill(start_daemon):
    patient = "from ctxd.engine import transcribing as t; t._DELAY_S = t._PROMPT_WAIT_S = 60; import runpy, sys; "
    daemon = start_daemon(
        prefix=[sys.executable, "-P", "-c", f"{patient}runpy.run_path(sys.argv.pop(1), None, '__main__')"]
    )
    say(daemon, *(prompts := [f"Message {number}." for number in range(20)]))
    daemon.kill()
    assert written(daemon) == prompts


@pytest.mark.parametrize("goes_on", [False, True])
def test_what_waited_when_the_daemon_was_killed_leaves_a_mark(start_daemon, goes_on):
    daemon = start_daemon(prefix=[sys.executable, "-P", "-c", DYING, "ctxd.store:Store extend 2 before"])
    say(daemon, "First.")
    eventually(lambda: written(daemon))
    with suppress(ValueError, ConnectionError):
        say(daemon, "Second.")
    assert daemon.process.wait(20) == -9
    daemon.command = daemon.command[5:]
    say(daemon.start(), *["Third."] * goes_on)
    assert ctxd("handoff", "s").returncode == ctxd("fsck").returncode == 0
    assert written(daemon) == ["First.", GAP, *["Third."] * goes_on]


def test_a_daemon_that_is_killed_with_all_written_leaves_none(daemon):
    say(daemon, "First.", "First.")
    ctxd("sessions")  # waits for the transcripts
    say(daemon.restart(), "Second.")
    ctxd("sessions")
    assert written(daemon) == ["First.", "Second."]


@pytest.mark.parametrize("before", [[], ["Hello."]])
def test_parts_that_the_index_had_no_room_for_are_written_once(tmp_path, monkeypatch, before):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with in_process(tmp_path / "store") as engine:
        submit(engine, *(Said(text=each) for each in before))
        engine.flush()
        submit(engine, Prompt(text="Why?"), Said(text="Rounding."), Prompt(text="Mend it."))
        with monkeypatch.context() as patch:
            patch.setattr(transcripts, "enter", full)
            engine.flush()
        assert spoken(entries(engine)) == [*before, "Why?", "Rounding.", "Mend it."]


@pytest.mark.root
def test_on_a_full_disk_it_waits_and_then_catches_up_and_is_searched(small_disk, start_daemon):
    daemon = start_daemon(store=small_disk / "store")
    texts = [f"Step {number} is called zebra{number}." for number in range(9)]
    say(daemon, texts[0])
    eventually(lambda: written(daemon))
    fill(filler := small_disk / "filler")
    for pair in zip(texts[1::2], texts[2::2], strict=True):
        say(daemon, *pair)
        ctxd("sessions", *daemon.flags)
        assert b"zebra0" in ctxd("search", "zebra0", *daemon.flags).stdout
        os.truncate(filler, filler.stat().st_size - 4096)
    assert "No space left" in daemon.logged("transcript_not_stored")[0]["reason"]
    filler.unlink()
    assert eventually(lambda: texts[-1] in written(daemon) and written(daemon)) == texts
    assert b"zebra8" in eventually(lambda: ctxd("search", "zebra8", *daemon.flags).stdout)
    assert ctxd("fsck", *daemon.flags).returncode == 0


@pytest.mark.parametrize("is_new", [False, True])
def test_two_daemons_write_each_part_of_one_session_once(start_daemon, home, is_new):
    daemons = [start_daemon(name=name, store=home / "shared") for name in ("one", "two")]
    texts = [[f"Step {number} of {name}." for number in range(40)] for name in ("one", "two")]
    if not is_new:
        say(daemons[0], texts[0].pop())
        ctxd("sessions", *daemons[0].flags)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda daemon, own: say(daemon, *own), daemons, texts))
    for daemon in daemons:
        ctxd("sessions", *daemon.flags)
    found = written(daemons[0])
    for own in texts:
        assert [each for each in found if each in own] == own
    assert is_new or len(os.listdir(home / "shared/originals")) == 1  # each may begin one, if neither knows of any
