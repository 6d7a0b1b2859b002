"""`ctxd run` leaves a command as it would be without it."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ctxd import paths
from ctxd.cli import preview
from ctxd.store import spool, standby
from tests.harness import CTXD, ctxd, eventually
from tests.samples import NEEDLE, link_in, log_of

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def started(script, **streams):
    return subprocess.Popen([CTXD, "run", "--", "sh", "-c", script], **PIPES | streams)


def in_bash(line):
    return subprocess.run(["bash", "-c", line.replace("ctxd", CTXD, 1)], capture_output=True, timeout=60)


def spools():
    return list(Path(paths.default_store(), "running").glob("*"))


def shown_over(arrivals, seconds, at_terminal=False):
    """What is shown and when, for chunks that arrive at given tenths of a second."""
    seen, output = preview.Preview(at_terminal=at_terminal), bytearray()
    for tenth in range(10 * seconds):
        output += arrivals(tenth) or b""
        if any(shown := seen.see(output, tenth / 10)):
            yield tenth / 10, shown


def test_a_small_output_is_passed_on_once_it_has_waited():
    arrivals = {50: b"one\n", 90: b"two\n"}
    assert list(shown_over(arrivals.get, 20)) == [(7, (b"one\n", b"")), (9, (b"two\n", b""))]


def test_the_line_before_a_silence_is_quoted():
    arrivals = {0: b"compiling\n" * 999, 25: b"listening on :8000\n"}
    assert list(shown_over(arrivals.get, 20))[-1] == (3.5, (b"", b"listening on :8000\n"))


@pytest.mark.parametrize("every", [1, 15])
def test_an_hour_of_noise_shows_a_few_kilobytes(every):
    shown = list(shown_over(lambda tenth: b"" if tenth % every else b"x" * 150 + b"\n", 3600))
    assert shown[-1][0] > 1800
    assert sum(len(passed + quoted) for _, (passed, quoted) in shown) < 5500


@pytest.mark.parametrize("before", [b"", b"noise\n" * 999])
def test_a_prompt_shows_at_once_at_a_terminal(before):
    ((when, shown),) = shown_over({0: before + b"Go on? "}.get, 5, at_terminal=True)
    assert (when, b"".join(shown)[-7:]) == (0.3, b"Go on? ")


def test_a_person_sees_the_prompt_and_can_answer_it():
    keyboard, terminal = pty.openpty()
    with started('printf "Name? "; read name; echo "hello $name"', stdin=terminal) as run:
        assert run.stdout.read(6) == b"Name? "
        os.write(keyboard, b"you\n")
        assert run.stdout.read() == b"hello you\n"
    os.close(keyboard)
    os.close(terminal)


def test_a_killed_run_has_shown_progress_leaves_its_output_and_takes_the_command_along(home):
    (home / "log").write_text(log_of() + "listening on :8000\n")
    os.mkfifo(home / "alive")
    with started(f"exec 3>{home}/alive; cat {home}/log; exec sleep 600") as run, open(home / "alive") as alive:
        kept = Path(re.search(r"in (\S+) until", run.stderr.readline().decode())[1])
        assert b"listening on :8000\n" in iter(run.stderr.readline, b"")
        eventually(lambda: kept.read_text() == (home / "log").read_text())
        run.kill()
        assert alive.read() == ""
    assert kept.stat().st_mode & 0o777 == 0o600
    assert ctxd("purge").returncode == 0 and not kept.exists()


@pytest.mark.parametrize("rest", [log_of().encode(), b"caf\xe9" * 225], ids=["shortened", "unchanged"])
def test_after_a_preview_the_end_is_the_summary_or_exactly_the_rest(home, rest):
    (home / "rest").write_bytes(rest)
    (home / "build").write_text(f"printf begun; read go; cat {home}/rest")
    keyboard, terminal = pty.openpty()  # so that the preview begins sooner
    with started(f"sh {home}/build", stdin=terminal) as run:
        assert run.stdout.read(5) == b"begun"
        os.write(keyboard, b"\n")
        end = run.stdout.read()
    os.close(keyboard)
    os.close(terminal)
    assert end == rest if len(rest) == 900 else link_in(end.decode()).read_bytes() == b"begun" + rest
    assert spools() == []


def test_a_server_left_in_the_background_lives_on_and_its_output_is_kept(home):
    os.mkfifo(home / "go")
    ran = ctxd("run", "--", "sh", "-c", f"(read go <{home}/go; echo a request; echo another) & echo started")
    (home / "go").write_text("\n")
    assert ran.stdout == b"started\n"
    later = Path(ran.stderr.decode().split()[-1])
    eventually(lambda: later.read_text() == "a request\nanother\n")


def test_the_command_inherits_open_descriptors():
    ran = in_bash("ctxd run -- diff <(echo a) <(echo b)")
    assert (ran.returncode, ran.stdout) == (1, b"1c1\n< a\n---\n> b\n")


@pytest.mark.parametrize(
    ("closed", "printed"), [("2>&-", b"out\n"), ("<&-", b"out\n"), (">&-", b""), ("<&- >&- 2>&-", b"")]
)
def test_a_closed_stream_breaks_nothing(closed, printed):
    ran = in_bash(f"ctxd run -- sh -c 'echo out; exit 3' {closed}")
    assert (ran.returncode, ran.stdout, ran.stderr) == (3, printed, b"")


def test_a_reader_that_leaves_ends_an_endless_command(home):
    ran = in_bash("ctxd run -- yes $'y\\n'$(printf %04000d) | head -1; echo ${PIPESTATUS[0]}")
    assert ran.stdout == b"y\n141\n"
    assert not list(home.glob("**/originals/*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_command(home, number):
    script = f"trap 'echo caught; exit 5' {number:d}; printf ready; while sleep 0.05; do :; done"
    keyboard, terminal = pty.openpty()
    with started(script, stdin=terminal, start_new_session=True) as run:
        assert run.stdout.read(5) == b"ready"
        run.send_signal(number)
        assert run.stdout.read() == b"caught\n"
    os.close(keyboard)
    os.close(terminal)
    assert run.returncode == 5


def test_ranges_in_a_summary_count_the_originals_bytes(home):
    original = b"caf\xe9 " * 20_000 + NEEDLE.encode() + b" \xff\xfe" * 20_000
    (home / "latin").write_bytes(original)
    (home / "ascii").write_bytes(re.sub(rb"[\x80-\xff]", b"?", original))
    script = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())"
    latin, plain = (
        ctxd("run", sys.executable, "-c", script, input=(home / name).read_bytes()).stdout.decode()
        for name in ("latin", "ascii")
    )
    assert link_in(latin).read_bytes() == original
    assert latin.replace(link_in(latin).name, link_in(plain).name) == plain


def test_spools_are_bounded_each_and_together(home, monkeypatch):
    monkeypatch.setattr(spool, "MAX_TOTAL_BYTES", 30)
    for _ in range(6):
        latest = spool.Spool(paths.default_store(), 10)
        for _ in range(4):
            latest.add(b"four")
    assert [path.read_bytes() for path in spools()] == [b"fourfourfo"] * 3


def test_a_standby_store_that_others_could_read_is_not_used(home, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(home))
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    folder = standby.writable(str(home / "store"))
    assert folder == standby.existing(str(home / "store")) != str(home / "store")
    os.chmod(folder, 0o777)
    assert standby.writable(str(home / "store")) == str(home / "store")
