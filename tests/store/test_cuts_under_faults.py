"""Once a history is cut the store holds the only copy. Real daemons are killed, starved and doubled meanwhile."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.cuts.loop import Loop, OnSocket, source
from tests.harness import ctxd
from tests.store.samples import fill

# The daemon kills itself at the nth call of a function, before or after it.
DYING = """
import os, pkgutil, runpy, sys
place, name, nth, when = sys.argv[1].split()
owner, calls = pkgutil.resolve_name(place), []
real = getattr(owner, name)
def dying(*arguments, **options):
    calls.append(1)
    result = real(*arguments, **options) if len(calls) < int(nth) or when == "after" else None
    return result if len(calls) < int(nth) else os.kill(os.getpid(), 9)
setattr(owner, name, dying)
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
DEATHS = {
    "writing the texts": "ctxd.store.files append 5 after",
    "placing them": "ctxd.store.files:Files place 5 after",
    "storing the cut": "ctxd.store.ledger keep_first 1 after",
    "about to reply": "ctxd.store:Store keep_entry 1 after",
}


def overfull(daemon, reads=30, window=20_000):
    """A history that no model has been sent yet, and that needs a cut."""
    loop = Loop(OnSocket(daemon), window)
    loop.sent = {"messages": []}  # or each step would sign the whole history
    for number in range(reads):
        loop.step(source(f"module{number}"), ask=False, file_path=f"shop/module{number}.py")
    return loop


def assert_nothing_lost(loop, daemon):
    lines = set(b"\n".join([loop.text.encode(), *loop.reachable()]).splitlines())
    for message in loop.messages[2::2]:
        assert lines.issuperset(message["content"][0]["content"].encode().splitlines())
    assert loop.tokens < loop.window
    assert ctxd("fsck", *daemon.flags).returncode == 0


@pytest.mark.parametrize("death", DEATHS)
def test_a_daemon_killed_during_a_cut_makes_the_same_cut_again(start_daemon, death):
    daemon = start_daemon(prefix=[sys.executable, "-P", "-c", DYING, DEATHS[death]])
    loop = overfull(daemon)
    with suppress(ValueError, ConnectionError):
        loop.fit()
    assert daemon.process.wait(20) == -9
    daemon.command = daemon.command[5:]
    daemon.start()
    after_the_death = loop.fit()
    assert_nothing_lost(loop, daemon)
    daemon.kill()
    shutil.rmtree(daemon.store)
    assert overfull(daemon.start()).fit() == after_the_death


@pytest.mark.root
def test_on_a_full_disk_a_cut_is_repeated_and_no_new_one_is_made(small_disk, start_daemon):
    daemon = start_daemon(store=small_disk / "store")
    loop = overfull(daemon)
    cut = loop.fit()["messages"]
    fill(small_disk / "filler")
    for number in range(30):
        loop.step(source(f"later{number}"), ask=False, file_path=f"shop/later{number}.py")
    for _ in range(2):
        assert loop.fit()["messages"] == cut + loop.messages[-60:]
        assert loop.told[-1]["code"] == "cut_failed"
        daemon.restart()
    assert "No space left" in daemon.logged("cut_failed")[-1]["reason"]
    (small_disk / "filler").unlink()
    loop.fit()
    assert len(loop.cuts) == 2
    assert_nothing_lost(loop, daemon)


def test_two_daemons_on_one_store_send_one_session_the_same_history(start_daemon, home):
    daemons = [start_daemon(name=name, store=home / "shared") for name in ("one", "two")]
    loop = Loop(OnSocket(daemons[0]), 8_000)
    with ThreadPoolExecutor(2) as pool:
        for number in range(25):
            loop.step(source(f"module{number}"), ask=False, file_path=f"shop/module{number}.py")
            one, two = pool.map(lambda daemon: OnSocket(daemon).fit("s", loop.window, loop.body), daemons)
            assert json.dumps(one[0]) == json.dumps(two[0]), number
            loop.sent = one[0]
    assert sum(len(daemon.logged("signal")) for daemon in daemons) > 2
    assert_nothing_lost(loop, daemons[0])


@pytest.mark.slow
def test_a_history_of_ten_times_the_usual_size(daemon):
    loop = overfull(daemon, reads=3500, window=200_000)
    assert len(json.dumps(loop.body)) > 10 * 2**20
    cut = loop.fit()
    assert_nothing_lost(loop, daemon)
    daemon.restart()
    assert loop.fit() == cut
