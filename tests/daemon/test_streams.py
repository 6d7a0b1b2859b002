"""Streams through a real daemon: what changes, what does not, and what comes back from a link."""

import fcntl
import gzip
import itertools
import json
import os
import re
import socket
import stat
import subprocess
import sys
import termios
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.harness import FIXTURES, ctxd, eventually, jsonl
from tests.samples import NEEDLE, frames_of, link_in, log_of, sse


def result(content, **fields):
    return {"type": "tool_result", "content": content, **fields}


def outputs():
    for line in (FIXTURES / "outputs" / "cases.jsonl").read_text().splitlines():
        file = FIXTURES / "outputs" / json.loads(line)["file"]
        yield gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


@pytest.mark.parametrize("framed", [jsonl, sse])
def test_every_link_gives_back_the_exact_original(daemon, home, framed):
    (home / "test_many.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', range(300))\ndef test(n): assert n != 137"
    )
    no_plugins = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run([sys.executable, "-m", "pytest", "-v"], cwd=home, env=no_plugins, capture_output=True)
    originals = [run.stdout, *outputs()]
    replies = frames_of(daemon.exchange(framed(*(result(original.decode()) for original in originals))))
    assert "assert 137 != 137" in replies[0]["content"]
    changed = [(r["content"], o) for r, o in zip(replies, originals, strict=True) if r["content"] != o.decode()]
    assert len(changed) > 0.8 * len(originals)
    for summary, original in changed:
        assert link_in(summary).read_bytes() == original
        assert len(summary.encode()) <= min(10240, 0.85 * len(original))


def test_only_the_result_text_changes(daemon):
    template = (
        'id: 4\r\nevent: x\r\ndata:{ "type":"tool.result", "exit_code": 1.0e0,\r\n: note\r\n'
        'data: "content" : [{"type":"image","data":"QUJD"}, {"type":"text", "text":%s}], "name":"\\u0062ash"}\r\n\r\n'
    )
    reply = daemon.exchange((template % json.dumps(log_of())).encode()).decode()
    before, after = template.split("%s")
    assert reply.startswith(before)
    assert reply.endswith(after)
    assert NEEDLE in json.loads(reply[len(before) : -len(after)])


UNTOUCHED = [
    b"{oops",
    b'{"type":"tool_result","content":"\xff\xfe' + b"x" * 3000 + b'"}',
    b"[" * 5000 + b"]" * 5000,
    b'{"type":"tool_result","content":5}',
    b'{"type":"usage","input_tokens":"many"}',
    b'{"type" : "tool_result", "content" : "small \\ud83d", "n": 1.50}',
    '{"type":"content_block_delta","delta":{"type":"text_delta","text":"한글\u2028"}}'.encode(),
    b'{"type":"ping"}',
    b"[DONE]",
    b"42",
    b"",
]
TOUCHED = [
    json.dumps(result(log_of(60, "단계")), ensure_ascii=False).encode(),
    json.dumps(result(log_of(60))).replace("tool_result", "tool\\u005fresult").encode(),
    b'{"type":"usage","input_tokens":800,"output_tokens":0}',
    b'{"type":"compacted"}',
]
WRAPPINGS = [
    (b"", b"\n"),
    (b"", b"\r\n"),
    (b"data: ", b"\n\n"),
    (b"event: e\r\ndata:", b"\r\n\r\n"),
    (b"data:", b"\r\r"),
]
with_one_daemon = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


def streams_of(payloads):
    def joined(chosen, wrapping, bom, finished):
        stream = bom + b"".join(wrapping[0] + payload + wrapping[1] for payload in chosen)
        return stream if finished else stream.removesuffix(wrapping[1])

    chosen = st.lists(st.sampled_from(payloads), max_size=6)
    return st.builds(joined, chosen, st.sampled_from(WRAPPINGS), st.sampled_from([b"", b"\xef\xbb\xbf"]), st.booleans())


def in_chunks(daemon, stream, cuts):
    """Each chunk is read by the daemon before the next is sent."""
    with socket.socket(socket.AF_UNIX) as conn:
        conn.connect(str(daemon.socket))
        edges = sorted({0, len(stream), *(cut % (len(stream) + 1) for cut in cuts)})
        for start, end in itertools.pairwise(edges):
            conn.sendall(stream[start:end])
            while fcntl.ioctl(conn, termios.TIOCOUTQ, bytes(4)) != bytes(4):
                time.sleep(0.0002)
        conn.shutdown(socket.SHUT_WR)
        return re.sub(rb"private-\w+", b"", b"".join(iter(lambda: conn.recv(1 << 20), b"")))


@with_one_daemon
@given(streams_of(UNTOUCHED), st.lists(st.integers(0, 10**5), max_size=8))
def test_untouched_frames_are_byte_identical(daemon, stream, cuts):
    assert in_chunks(daemon, stream, cuts) == stream


@pytest.fixture
def strict_daemon(start_daemon):
    return start_daemon("[budget]\ndefault_window = 1000\nhandoff = 1\n[daemon]\nmax_frame_bytes = 6000")


@with_one_daemon
@given(streams_of(UNTOUCHED + 2 * TOUCHED), st.lists(st.integers(0, 10**5), max_size=8))
def test_chunking_never_changes_the_result(strict_daemon, stream, cuts):
    line_ends = [found.end() for found in re.finditer(rb"\r|\xed", stream)][:40]
    assert in_chunks(strict_daemon, stream, cuts + line_ends) == in_chunks(strict_daemon, stream, [])


@pytest.mark.parametrize("payload", UNTOUCHED[:5], ids=["broken", "binary", "deep", "content", "usage"])
def test_a_bad_frame_is_logged_once_a_connection(daemon, payload):
    daemon.exchange((payload + b"\n") * 3)
    assert len(daemon.logged("frame_not_understood")) == 1


def test_an_output_with_a_lone_surrogate_is_tiered(daemon):
    text = log_of() + "cut \ud83d"
    with daemon.connect() as conn:
        assert link_in(conn.tier(text)).read_bytes() == text.encode(errors="surrogatepass")


def test_a_frame_over_the_limit_gets_a_notice_and_passes(start_daemon):
    daemon = start_daemon("[daemon]\nmax_frame_bytes = 100000")
    huge, usual = jsonl(result(log_of(5000))), jsonl(result(log_of()))
    notice, first, second = daemon.exchange(huge + usual).splitlines(keepends=True)
    assert json.loads(notice)["code"] == "frame_too_large"
    assert first == huge
    assert len(second) < len(usual)
    assert daemon.exchange(jsonl({"type": "ctxd.hello", "signals": False}) + huge) == huge


@pytest.mark.parametrize(
    ("line", "code"),
    [({"type": "ctxd.hello", "window": "big"}, "bad_control"), ({"type": "ctxd.nope"}, "unknown_control")],
)
def test_a_bad_control_line_gets_an_error_and_the_stream_goes_on(daemon, line, code):
    error, *rest = frames_of(daemon.exchange(jsonl(line, {"a": 1}, line)))
    assert (error["type"], error["code"], rest) == ("ctxd.error", code, [{"a": 1}, line])


def test_a_call_keeps_its_first_answer_across_reloads_and_restarts(start_daemon):
    daemon = start_daemon("[tools.glob]\ntier = 'L0'")
    with daemon.connect(session="s") as conn:
        first = conn.tier(log_of(), id="1", tool="bash")
        assert conn.tier(log_of(), id="2", tool="glob") == log_of()
    daemon.config.write_text("[tools.bash]\ntier = 'L0'")
    link_in(first).unlink()
    with daemon.restart().connect(session="s") as conn:
        assert conn.tier(log_of(), id="1", tool="bash") == first
        assert link_in(first).read_text() == log_of()
        assert conn.tier(log_of(), id="2", tool="glob") == log_of()
        assert conn.tier(log_of(), id="3", tool="bash") == log_of()
        assert conn.tier(log_of(tag="other"), id="1") != first


def test_what_was_fetched_is_never_shortened_and_counts_against_the_saving(start_daemon):
    daemon, text = start_daemon("[tools.'*']\ntier = 'L1'"), log_of(5000)
    with daemon.connect(session="s") as conn:
        summary = conn.tier(text)
        link = link_in(summary)
        assert conn.tier(text, command=f"grep . {link}") == text
        assert conn.tier(text, command=f"ctxd get {link.name}") == text
        assert conn.tier(text, tool="Read", path=str(link)) == text
    savings = json.loads(ctxd("status", "--json").stdout)["savings"]
    assert savings["net_bytes"] == -2 * len(text) - len(summary.encode())


def test_its_own_output_passes_through_unchanged(daemon):
    hello = jsonl({"type": "ctxd.hello", "window": 100000, "session": "s"})
    once = daemon.exchange(
        hello + jsonl({"type": "usage", "input_tokens": 99000}, *(result(o.decode()) for o in outputs()))
    )
    assert frames_of(once)[0]["signal"] == "handoff"
    assert daemon.exchange(once) == once


def test_a_multi_megabyte_output_is_summarised(daemon):
    text = log_of(60000)
    with daemon.connect() as conn:
        summary = conn.tier(text, exit_code=1)
    assert NEEDLE in summary
    assert link_in(summary).read_text() == text


def test_a_failing_store_passes_the_original_and_still_signals(start_daemon, home):
    (home / "file").touch()
    daemon = start_daemon(store=home / "file" / "store")
    with daemon.connect(window=10000) as conn:
        assert conn.tier(log_of(), id="1") == log_of()
        conn.send(type="prompt", content="mend the cart")
        (signal,) = conn.usage(9600)
    assert "mend the cart" in signal["brief"]
    assert "file/store" in daemon.logged("fallback")[0]["reason"]


def test_a_connection_that_changes_nothing_leaves_no_line_in_the_log(start_daemon):
    daemon = start_daemon()
    for _ in range(3):
        with daemon.connect(session="s") as conn:
            assert conn.tier("ok") == "ok"
    daemon.process.terminate()
    daemon.process.wait()
    assert [json.loads(line)["event"] for line in daemon.log_file.read_text().splitlines()] == ["started", "stopped"]


def test_the_log_has_sizes_and_no_content_and_the_files_are_private(start_daemon):
    daemon = start_daemon("[daemon]\nlog_level = 'debug'")
    with daemon.connect(session="s", window=1000) as conn:
        conn.send(type="prompt", content="SECRET")
        summary = conn.tier(log_of(tag="SECRET"), tool="bash", command="make SECRET")
        conn.usage(999)
    daemon.exchange(b'{"SECRET\n')
    eventually(lambda: len(daemon.logged("connection_closed")) == 2)
    (entry,) = daemon.logged("tiered")
    assert entry.keys() >= {"session", "tool", "tier", "original_bytes", "replacement_bytes", "duration_ms"}
    assert entry["ref"] == link_in(summary).name
    assert "SECRET" not in daemon.log_file.read_text()
    for path in (daemon.socket.parent, daemon.socket, daemon.store, *daemon.store.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_a_fetched_result_replayed_without_its_command_stays_whole(daemon):
    with daemon.connect(session="s") as conn:
        assert conn.tier(log_of(), id="1", command="ctxd get abc123") == conn.tier(log_of(), id="1") == log_of()


def test_a_fetch_under_the_id_of_the_call_that_was_shortened_is_whole(daemon):
    with daemon.connect(session="s") as conn:
        link = link_in(conn.tier(log_of(), id="call_0", command="make"))
        assert conn.tier(log_of(), id="call_0", command=f"cat {link}") == log_of()


def test_a_result_behind_a_flood_of_lines_that_are_not_json_is_tiered(daemon):
    flood = b"x\n" * 20000
    reply = daemon.exchange(flood + jsonl({"type": "tool_result", "content": log_of()}) + flood)
    assert reply.startswith(flood) and reply.endswith(flood)
    assert link_in(frames_of(reply)[0]["content"]).read_text() == log_of()
