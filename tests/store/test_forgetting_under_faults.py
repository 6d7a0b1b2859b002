"""Wherever `ctxd forget` is stopped, a second run finishes the job, and until then nothing is reported as gone."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from ctxd.events import Prompt, ToolResult
from ctxd.refs import ref_of
from ctxd.store import Scope, forgetting, maintenance, transcripts
from ctxd.store.database import Database
from ctxd.store.redaction import Redaction
from ctxd.transcript import form
from tests.cli.test_forget import KEY, LEAK, holders, work
from tests.cuts.loop import in_process
from tests.harness import CTXD, ctxd
from tests.store.samples import fill, link, log
from tests.store.test_cuts_under_faults import DYING

FORGET = {
    "text": lambda store: forgetting.forget_text(store, Redaction(KEY), lambda *_: None),
    "session": lambda store: forgetting.forget_session(store, "leaky"),
}
FLAGS = {"text": ["--text", "--yes"], "session": ["--session", "leaky", "--yes"]}


class Killed(BaseException):
    pass


def die_after(patch, steps):
    """A step is a file that is removed or renamed, or a transaction that writes."""
    taken = count(1)

    def dying(real):
        def call(*arguments, **options):
            result = real(*arguments, **options)
            if next(taken) >= steps:
                raise Killed
            return result

        return call

    for owner, name in ((os, "unlink"), (os, "replace"), (Database, "write")):
        patch.setattr(owner, name, dying(getattr(owner, name)))


@pytest.mark.parametrize("what", FORGET)
def test_after_a_death_at_any_step_a_second_run_finishes(home, open_store, monkeypatch, what):
    monkeypatch.setattr(forgetting, "_SETTLE_S", 0)
    with in_process(home / "before") as engine:
        engine.submit(Prompt(text=f"Use {KEY}."), "leaky")
        leak = link(engine.submit(ToolResult(id="1", text=LEAK), "leaky").replacement).name
        other = link(engine.submit(ToolResult(id="1", text=log("other")), "other").replacement).name
        engine.flush()
    rest = ref_of(LEAK.replace(KEY, "[forgotten]").encode())
    for steps in count(1):
        folder = shutil.copytree(home / "before", home / str(steps))
        store = open_store(folder.name)
        assert store.search(KEY)
        with monkeypatch.context() as patch, suppress(Killed):
            die_after(patch, steps)
            FORGET[what](store)
            break
        maintenance.reconcile(store)  # as a daemon may meanwhile
        if what == "text" or forgetting.has_session(store, "leaky"):
            FORGET[what](store)
        assert holders(folder, KEY[-16:]) == [], steps
        assert store.read(other) and not maintenance.verify(store, lambda *_: None).lost
        if what == "text":
            (transcript,) = (ref for ref in store.files.refs() if transcripts.owner_of(store.files, ref) == "leaky")
            assert rest in store.read(transcript).decode() and store.forgotten([leak]), steps
            assert store.read(rest, Scope("leaky"))
    assert steps > 15


@pytest.mark.parametrize("what", FLAGS)
def test_a_run_that_is_killed_before_it_rewrites_the_index(daemon, home, what):
    leak, _ = work(daemon, "leaky", KEY)
    dying = [sys.executable, "-P", "-c", DYING, "ctxd.store.database:Database rewrite 1 before", CTXD, "forget"]
    killed = subprocess.run([*dying, *FLAGS[what]], input=KEY.encode(), capture_output=True, timeout=60)
    assert (killed.returncode, killed.stdout) == (-9, b"") and holders(daemon.store, KEY)
    (home / "remote.toml").write_text(f'[store]\nremote = "file://{home}/bucket"')
    done = ctxd("forget", *FLAGS[what], "--config", home / "remote.toml", input=KEY.encode())
    assert done.stdout.startswith(b"forgot the") and leak.name in done.stdout.decode()
    assert holders(daemon.store, KEY) == [] and ctxd("fsck").returncode == 0


@pytest.mark.root
@pytest.mark.parametrize("what", FLAGS)
def test_on_a_full_disk_it_says_that_it_has_not_finished(small_disk, start_daemon, what):
    daemon = start_daemon(store=small_disk / "store")
    work(daemon, "leaky", KEY)
    fill(filler := small_disk / "filler")
    while (done := ctxd("forget", *FLAGS[what], *daemon.flags, input=KEY.encode())).returncode:
        assert not done.stdout and b"run this again" in done.stderr, done.stderr
        os.truncate(filler, filler.stat().st_size - 2**16)
    assert holders(daemon.store, KEY) == []
    filler.unlink()
    assert ctxd("fsck", *daemon.flags).returncode == 0


@pytest.mark.parametrize("remove", [*FORGET.values(), lambda store: maintenance.purge(store, lambda *_: None)])
def test_what_a_killed_plugin_left_half_saved_goes_too(store, remove):
    store.put(b"another", session="leaky")
    Path(store.files.edits).mkdir()
    Path(store.files.edits, ref_of(b"leaky") + ".4711").write_text(f'{{"errors": {{"1": "{KEY} was')
    remove(store)
    assert holders(store.files.root, KEY) == []


def test_so_does_a_transcript_that_a_killed_daemon_had_only_just_begun(store):
    store.put(b"another", session="leaky")
    Path(store.path(ref := "a" * 20)).write_text(form.opening(ref, "leaky", None) + KEY)
    FORGET["session"](store)
    assert holders(store.files.root, KEY) == []
