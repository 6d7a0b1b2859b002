import itertools
import json
import signal
import socket
import subprocess
import sys
import threading

import pytest

from tests.harness import CTXD, ctxd, eventually, jsonl
from tests.samples import NEEDLE, frames_of, link_in, log_of, sse


@pytest.fixture(params=["daemon", "in process"])
def either_way(request):
    return request.getfixturevalue("daemon") if request.param == "daemon" else None


def printing(home, data, code=0):
    (home / "output").write_bytes(data)
    return [
        sys.executable,
        "-c",
        f"import sys; sys.stderr.buffer.write(open('{home}/output', 'rb').read()); exit({code})",
    ]


@pytest.mark.parametrize("framed", [jsonl, sse])
def test_pipe_shortens_signals_and_remembers(either_way, framed):
    stream = framed({"type": "tool_result", "content": log_of()}, {"type": "usage", "input_tokens": 100000})
    piped = ctxd("pipe", "--session", "s", "--model", "gpt-4o", input=stream + b"unfinished")
    shortened, warning, _ = frames_of(piped.stdout)
    assert (piped.returncode, warning["signal"]) == (0, "warn")
    assert piped.stdout.endswith(b"\nunfinished")
    assert link_in(shortened["content"]).read_text() == log_of()
    assert json.loads(ctxd("status", "--json").stdout)["sessions"][0]["used"] == 100000
    assert not either_way or either_way.logged("tiered")


def test_pipe_takes_a_hello_from_the_stream(either_way):
    piped = ctxd(
        "pipe", input=jsonl({"type": "ctxd.hello", "window": 100}) + sse({"type": "usage", "input_tokens": 80})
    )
    assert piped.stdout.startswith(b"event: ctxd.signal\n")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
@pytest.mark.parametrize("framed", [jsonl, sse])
def test_pipe_loses_and_repeats_no_frame_when_the_daemon_goes(daemon, ending, framed):
    frames = [{"type": "tool_result", "id": str(n), "content": log_of(100, f"job{n}")} for n in range(24)]
    stream = jsonl({"type": "ctxd.hello", "window": 100}) + framed(*frames, {"type": "usage", "input_tokens": 80})
    gone = threading.Event()

    def write():
        with pipe.stdin:
            pipe.stdin.write(stream[:-9000])
            gone.wait()
            pipe.stdin.write(stream[-9000:])

    with subprocess.Popen(
        [CTXD, "pipe"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as pipe:
        threading.Thread(target=write).start()
        first = pipe.stdout.readline()
        daemon.process.send_signal(ending)
        if ending != signal.SIGSTOP:
            daemon.process.wait(60)  # or it might finish the whole stream as it stops
        gone.set()
        *results, warning, _ = frames_of(first + pipe.stdout.read())
        assert b"carrying on in this process" in pipe.stderr.read()
    assert (pipe.returncode, warning["signal"]) == (0, "warn")
    for sent, received in zip(frames, results, strict=True):
        assert received["id"] == sent["id"]
        assert received == sent or link_in(received["content"]).read_text() == sent["content"]


@pytest.mark.parametrize("runs_at_first", [True, False])
def test_pipe_joins_a_daemon_that_comes_back(daemon, runs_at_first):
    def ask(**frame):
        pipe.stdin.write(jsonl(frame))
        pipe.stdin.flush()
        return json.loads(pipe.stdout.readline())

    def daemon_shortens():
        output = log_of(tag=f"job{next(numbers)}")
        assert link_in(ask(type="tool_result", content=output)["content"]).read_text() == output
        return daemon.logged("tiered")

    numbers = itertools.count()
    if not runs_at_first:
        daemon.kill()
    command = [CTXD, "pipe", "--session", "s", "--model", "gpt-4o"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pipe:
        ask(type="prompt", content="Before the restart.")
        daemon.kill()
        ask(type="prompt", content="While it was down.")
        daemon.start()
        eventually(daemon_shortens)
        ask(type="prompt", content="After it came back.")
        brief = ctxd("handoff", "s").stdout
    assert all(words in brief for words in (b"Before the restart", b"While it was down", b"After it came back"))


def test_pipe_and_run_lose_nothing_to_a_bad_config(home):
    (home / "bad.toml").write_text("[tier]")
    stream = jsonl({"type": "tool_result", "content": log_of()})
    piped = ctxd("pipe", "--config", home / "bad.toml", input=stream)
    ran = ctxd("run", "--config", home / "bad.toml", "--", *printing(home, stream, 4))
    assert (piped.returncode, ran.returncode) == (1, 4)
    assert piped.stdout == ran.stdout == stream
    assert b"did you mean tiers?" in piped.stderr and b"did you mean tiers?" in ran.stderr


def test_a_listener_that_never_answers_is_passed_by(home):
    with socket.socket(socket.AF_UNIX) as hung:
        hung.bind(str(home / "hung.sock"))
        hung.listen()
        assert NEEDLE in ctxd("run", "--socket", home / "hung.sock", *printing(home, log_of().encode())).stdout.decode()


@pytest.mark.parametrize(
    "original", [log_of().encode(), log_of().encode() + b"caf\xe9\x00\r\n"], ids=["text", "latin-1"]
)
def test_run_prints_the_summary_and_keeps_the_exit_code(either_way, home, original):
    ran = ctxd("run", "--", *printing(home, original, 3))
    assert (ran.returncode, ran.stderr) == (3, b"")
    assert NEEDLE in ran.stdout.decode()
    assert ctxd("get", link_in(ran.stdout.decode()).name).stdout == original


def test_run_leaves_small_outputs_and_reads_alone(home):
    (home / "app.py").write_text(log_of())
    assert ctxd("run", "cat", input=b"from stdin\xff").stdout == b"from stdin\xff"
    assert ctxd("run", "--", "cat", home / "app.py").stdout.decode() == log_of()


def test_run_gives_a_shells_exit_codes():
    assert ctxd("run", "--", "no-such-program").returncode == 127
    assert ctxd("run", "--", "sh", "-c", "kill -9 $$").returncode == 137


def test_run_does_not_wait_for_what_the_command_left_running(home):
    ran = ctxd("run", "--", "sh", "-c", f"(while [ -d {home} ]; do sleep 0.1; done) & echo started")
    assert ran.stdout == b"started\n"


def test_an_interrupted_run_still_prints_its_output(home):
    command = [CTXD, "run", "--", "sh", "-c", f"echo so far; sleep 0.3; touch {home}/ready; exec sleep 100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        eventually((home / "ready").exists)
        run.terminate()
        assert run.stdout.read() == b"so far\n"
    assert run.returncode == 143


@pytest.mark.parametrize("with_daemon", [True, False])
def test_run_prints_an_output_over_the_frame_limit_whole(start_daemon, home, with_daemon):
    daemon = start_daemon("[daemon]\nmax_frame_bytes = 100000")
    if not with_daemon:
        daemon.kill()
    output = log_of(40000).encode()
    ran = ctxd("run", "--", *printing(home, output, 3))
    assert (ran.returncode, ran.stdout) == (3, output)
    assert b"max_frame_bytes" in ran.stderr


def test_the_callers_variables_hold_beside_a_daemon_that_lacks_them(daemon, home, monkeypatch):
    monkeypatch.setenv("CONTEXT_MODE_L0_THRESHOLD", "1000000")
    assert ctxd("run", "--", *printing(home, log_of().encode())).stdout.decode() == log_of()


def test_a_named_session_stays_with_the_daemon_whatever_the_variables(daemon, monkeypatch):
    monkeypatch.setenv("CONTEXT_MODE_L0_THRESHOLD", "1000000")
    ctxd("pipe", "--session", "s", "--model", "gpt-4o", input=jsonl({"type": "usage", "input_tokens": 100000}))
    assert [entry["session"] for entry in daemon.logged("signal")] == ["s"]
