import os
import pty
import shlex
import subprocess

import pytest

from ctxd.cli.get import WHOLE_BYTES
from ctxd.refs import PAGE_BYTES
from ctxd.store import standby
from tests.harness import CTXD, ctxd
from tests.store.samples import link, log, stored


def test_a_bare_get_is_the_exact_original():
    data = b"\xef\xbb\xbf\x1b[31m\xff\0\r\n" * 20_000 + b"no newline"
    done = ctxd("get", stored(data)[:8])
    assert (done.returncode, done.stdout, done.stderr) == (0, data, b"")


def test_each_way_to_select():
    ref = stored(b'{\n "a": [1,\n  2]\n}\n')
    assert ctxd("get", ref, "--lines", "2:3").stdout == b' "a": [1,\n  2]\n'
    assert ctxd("get", ref, "--bytes", "3:5").stdout == b'"a"'
    assert ctxd("get", ref, "--grep", "^}", "--context", "1").stdout == b"3-  2]\n4:}\n"
    assert ctxd("get", ref, "--pointer", "/a/1").stdout == b"2\n"


def test_a_huge_original_is_paged_unless_all_of_it_is_wanted(home):
    data, folder = b"x" * WHOLE_BYTES + b"y", home / "my store"
    ref = stored(data, folder)
    first = ctxd("get", ref, "--store", folder)
    assert (first.returncode, first.stdout) == (0, data[:PAGE_BYTES])
    advice = shlex.split(first.stderr.decode().partition("read on with: ctxd ")[2])
    assert ctxd(*advice, "--all").stdout == data[PAGE_BYTES:]
    with (home / "copy").open("wb") as copy:
        subprocess.run([CTXD, "get", ref, "--store", folder], stdout=copy, check=True)
    assert (home / "copy").read_bytes() == data


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["0" * 20], "retrying is useless"),
        (["../../etc/passwd\x1b[2J"], "names no original"),
        (["{ref}", "--lines", "x"], "not a range"),
        (["{ref}", "--grep", "["], "not a regular expression"),
        (["{ref}", "--grep", "absent"], "no line matches"),
    ],
)
def test_a_miss_is_one_line_and_a_failure(arguments, cause):
    ref = stored(b"text\n")
    done = ctxd("get", *(argument.format(ref=ref) for argument in arguments))
    assert (done.returncode, done.stdout) == (1, b"")
    assert cause in done.stderr.decode()
    assert done.stderr.decode().removesuffix("\n").isprintable()


def test_on_a_terminal_control_characters_do_not_act():
    ref = stored("\x1b]0;title\x07한글\x9b\tok\rover\r\n".encode())
    screen, terminal = pty.openpty()
    subprocess.run([CTXD, "get", ref], stdout=terminal, check=True)
    assert os.read(screen, 999).decode() == "\\x1b]0;title\\x07한글\\x9b\tok\\rover\r\n"
    os.close(screen)
    os.close(terminal)


def test_a_bad_config_hides_no_original(home):
    ref = stored(b"wanted", home / "elsewhere")
    (home / "bad.toml").write_text("[store")
    done = ctxd("get", home / "elsewhere" / "originals" / ref, "--config", home / "bad.toml")
    assert (done.returncode, done.stdout) == (0, b"wanted")
    assert b"bad.toml" in done.stderr


def test_get_and_search_find_the_store_of_a_running_daemon(start_daemon, home):
    with start_daemon(store=home / "elsewhere").connect() as agent:
        ref = link(agent.tier(log("app"))).name
    assert ctxd("get", ref).stdout.decode() == log("app")
    assert ctxd("search", "module_77.c").stdout.startswith(f"{ref}:78: ".encode())
    assert ctxd("get", ref, "--store", home / "a third").returncode == 1


@pytest.mark.parametrize("data", [b"text\n", b"not text: \xff\n"])
def test_get_reaches_a_remote_that_only_the_daemon_knows(start_daemon, home, data):
    ref = stored(data, home / "far")
    daemon = start_daemon(f'[store]\nremote = "file://{home}/far/originals"\n', name="sidecar")
    assert ctxd("get", ref, "--socket", daemon.socket).stdout == data
    assert b"far/originals: it was evicted" in ctxd("get", "0" * 20, "--socket", daemon.socket).stderr


def test_what_is_on_this_host_is_not_downloaded_into_the_standby_store(home, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(home))
    with monkeypatch.context() as sandbox:
        sandbox.setattr(os, "access", lambda path, mode: False)
        folder = standby.writable(str(home / "store"))
    ref = stored(b"text\n", home / "store")
    stored(b"text\n", home / "far")
    (home / "config.toml").write_text(f'[store]\ndir = "{home}/store"\nremote = "file://{home}/far/originals"\n')
    assert ctxd("get", ref, "--config", home / "config.toml").stdout == b"text\n"
    assert os.listdir(folder) == []
