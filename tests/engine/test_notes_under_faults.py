"""Whatever befalls a daemon while notes are being written, cuts go ahead and the store stays sound."""

import sys
import threading

import pytest

from tests.client.mocks import completion, endpoint
from tests.engine.test_delegate_notes import LABEL, NOTES, TASK, over_the_socket, until_a_cut
from tests.engine.test_delegate_tier import config
from tests.harness import ctxd, eventually
from tests.store.samples import fill
from tests.store.test_cuts_under_faults import DYING


@pytest.fixture
def delegate():
    """It answers with `.notes` once `.go` is set."""
    with endpoint(lambda request: server.go.wait(120) and request.reply(completion(server.notes))) as server:
        server.go, server.notes = threading.Event(), NOTES
        yield server
        server.go.set()


def awaiting_notes(daemon, delegate):
    until_a_cut(turns := over_the_socket(daemon))
    eventually(lambda: delegate.requests)
    return turns


@pytest.mark.parametrize("when", ["before", "after"])
def test_notes_that_were_stored_before_a_kill_are_used(start_daemon, delegate, when):
    death = f"ctxd.engine.stored_notes:StoredNotes keep 1 {when}"
    daemon = start_daemon(config(url=delegate.url), prefix=[sys.executable, "-P", "-c", DYING, death])
    turns = awaiting_notes(daemon, delegate)
    delegate.go.set()
    assert daemon.process.wait(20) == -9
    delegate.notes, daemon.command = "A later set.", daemon.command[5:]
    daemon.start()
    sent, _ = until_a_cut(turns)
    assert TASK in sent and (NOTES in sent) == (when == "after")
    assert ctxd("fsck").returncode == 0


@pytest.mark.root
def test_notes_that_meet_a_full_disk_are_done_without(small_disk, start_daemon, delegate):
    daemon = start_daemon(config(url=delegate.url), store=small_disk / "store")
    turns, delegate.notes = awaiting_notes(daemon, delegate), NOTES * 100
    fill(small_disk / "filler")
    delegate.go.set()
    (outcome,) = eventually(lambda: daemon.logged("notes_failed") + daemon.logged("notes_written"))
    assert outcome["event"] == "notes_written" or "No space left" in outcome["reason"]  # the index may have had room
    (small_disk / "filler").unlink()
    assert any(LABEL in until_a_cut(turns)[0] for _ in range(6))
    assert ctxd("fsck", *daemon.flags).returncode == 0


def test_an_answer_of_ten_megabytes_harms_no_cut(start_daemon, delegate):
    daemon = start_daemon(config(url=delegate.url))
    turns, delegate.notes = awaiting_notes(daemon, delegate), NOTES * 220_000
    delegate.go.set()
    assert "larger than" in eventually(lambda: daemon.logged("notes_failed"))[0]["reason"]
    assert TASK in until_a_cut(turns)[0]
