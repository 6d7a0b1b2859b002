"""Warnings, handoffs and stops, through a real daemon."""

import json
import select
import subprocess

import pytest

from tests.harness import CTXD, ctxd, jsonl
from tests.samples import NEEDLE, link_in, log_of, sse

TOO_LONG = "prompt is too long: 210345 tokens > 200000 maximum"


def kinds(signals):
    return [signal["signal"] for signal in signals]


def overflow(conn, message=TOO_LONG, **fields):
    return conn.send(type="error", message=message, **fields)[1]


def windows():
    sessions = json.loads(ctxd("status", "--json").stdout)["sessions"]
    return {(each["session"], each["agent"]): (each["window"], each["window_source"]) for each in sessions}


def test_signals_carry_their_sizes_and_are_logged(daemon):
    with daemon.connect(session="s", model="gpt-4o") as conn:
        (warn,), (handoff,) = conn.usage(96000), conn.usage(121600)
    assert warn.items() >= {"reason": "threshold", "session": "s", "agent": None, "used": 96000, "percent": 75}.items()
    assert "95%" in handoff["message"]
    assert [entry["signal"] for entry in daemon.logged("signal")] == ["warn", "handoff"]


def test_a_learnt_window_outlives_the_daemon(daemon):
    with daemon.connect(session="first", model="claude-opus-4-7") as conn:
        overflow(conn)
    with daemon.restart().connect(session="second", model="claude-opus-4-7") as conn:
        conn.usage(1)
    assert windows()["second", None] == (200000, "learnt")


def test_a_signal_comes_before_its_frame_in_the_streams_framing(daemon):
    frame = sse({"type": "usage", "input_tokens": 80, "output_tokens": 1})
    reply = daemon.exchange(jsonl({"type": "ctxd.hello", "window": 100}) + frame)
    assert reply.startswith(b'event: ctxd.signal\ndata: {"type":"ctxd.signal","signal":"warn"')
    assert reply.endswith(b"\n\n" + frame)


def test_watch_gets_signals_that_the_connection_declined(daemon):
    with (
        subprocess.Popen([CTXD, "watch"], stdout=subprocess.PIPE) as watch,
        daemon.connect(window=100, signals=False) as conn,
    ):
        while not select.select([watch.stdout], [], [], 0.05)[0]:
            assert conn.usage(1) + conn.usage(80) == []
        assert json.loads(watch.stdout.readline())["signal"] == "warn"
        daemon.process.terminate()
        watch.communicate(timeout=30)


def test_sessions_and_sub_agents_are_measured_apart_against_their_own_models(daemon):
    with daemon.connect(session="a", model="claude-sonnet-4-6", window=500000) as conn:
        assert conn.usage(160000) == conn.usage(160000, agent="twin") == []
        (signal,) = conn.usage(100000, agent="scout", model="gpt-4o")
        assert kinds(conn.usage(400000, session="b")) == ["warn"]
    assert (signal["agent"], signal["window"]) == ("scout", 128000)
    assert windows()["a", "twin"] == (500000, "stream")


def test_an_unknown_window_gives_no_signal_and_names_the_setting(daemon):
    with daemon.connect(session="s", model="llama3.1:8b") as conn:
        assert conn.usage(10**7) + conn.usage(10**8) == []
    (entry,) = daemon.logged("window_unknown")
    assert entry["add"].startswith('[models."llama3.1:8b"] window')
    assert entry["add"] in ctxd("status").stdout.decode()


def test_an_overflow_gets_one_retry_then_stop_even_across_a_kill(daemon):
    with daemon.connect(session="s") as conn:
        assert overflow(conn, "Rate limit reached: 30000 tokens per min (TPM)", status=429) == []
        assert conn.send(type="tool_result", content=TOO_LONG)[1] == []
        (first,) = overflow(conn)
    with daemon.restart().connect(session="s") as conn:
        conn.send(type="compacted")
        (second,) = overflow(conn)
        conn.usage(100)
        (third,) = overflow(conn)
    told = [(signal["signal"], signal["reason"], signal["retry"]) for signal in (first, second, third)]
    assert told == [("handoff", "overflow", True), ("stop", "overflow", False), ("handoff", "overflow", True)]
    assert (first["used"], first["window"], first["percent"]) == (210345, 200000, 105)


def test_configured_patterns_add_overflows_and_a_pathological_one_is_cut_off(start_daemon):
    daemon = start_daemon("[budget]\noverflow_patterns = ['bucket is BRIMMING', '(a+)+$']")
    with daemon.connect() as conn:
        assert overflow(conn, "a" * 60 + "!") == []
        assert kinds(overflow(conn, "E42: the bucket is brimming")) == ["handoff"]
    assert "took more than" in daemon.logged("overflow_patterns_failed")[0]["reason"]


def test_the_brief_holds_the_work_and_a_second_one_keeps_the_first_request(daemon):
    long_request = "Also handle refunds. " + "Keep every cent. " * 600
    with daemon.connect(session="s", window=200000) as conn:
        conn.send(type="prompt", content="Fix the rounding in the cart.\nDon't touch the API.")
        conn.tier("ok", tool="Edit", path="shop/cart.py")
        conn.tier("ok", tool="Write", path="shop/tax.py", agent="helper")
        conn.tier("error: long since mended", command="make", exit_code=2)
        conn.tier("built", command="make", exit_code=0)
        summary = conn.tier(log_of(), command="pytest", exit_code=1)
        conn.send(type="assistant_text", content="Next I will try Decimal.")
        (first,) = conn.usage(195000)
        conn.send(type="prompt", content=first["brief"])
        conn.usage(1000)
        conn.send(type="prompt", content=long_request)
        (second,) = conn.usage(195000)
    for brief in (first["brief"], second["brief"]):
        for needed in (
            "Fix the rounding in the cart.\nDon't touch the API.",
            "shop/cart.py",
            "shop/tax.py",
            NEEDLE,
            "Decimal",
        ):
            assert needed in brief
        assert str(link_in(summary)) in brief
        assert "long since mended" not in brief
    assert link_in(second["brief"].partition("## Files")[0]).read_text() == long_request
    assert ctxd("get", second["anchor"]).stdout.decode() == second["brief"]
    daemon.kill()
    assert ctxd("handoff", "s").stdout.decode() == second["brief"]


def test_a_session_resumed_from_a_brief_inherits_its_first_request(daemon):
    with daemon.connect() as conn:
        conn.send(type="prompt", content="Port it to ```Rust```.", session="old")
        conn.send(type="prompt", content=ctxd("handoff", "old").stdout.decode() + "\nGo on.", session="new")
    brief = ctxd("handoff", "new").stdout.decode()
    assert brief.index("Port it to ```Rust```.") < brief.index("Go on.")
    assert brief.count("# Handoff") == 1


def test_purge_reaches_a_running_daemons_memory(daemon):
    with daemon.connect(session="s") as conn:
        conn.send(type="prompt", content="a secret")
    assert ctxd("purge").returncode == 0
    assert b"no session 's'" in ctxd("handoff", "s").stderr


def test_a_stream_that_repeats_a_calls_usage_is_warned_once(daemon):
    message = {"id": "m", "role": "assistant", "content": [], "usage": {"input_tokens": 60000, "output_tokens": 1}}
    said = {"type": "assistant", "session_id": "s", "message": message}
    read = {"type": "tool_result", "session": "s", "tool": "Read", "content": "x" * 45000}
    reply = daemon.exchange(jsonl({"type": "ctxd.hello", "window": 100000}, said, read, said, said))
    assert reply.count(b'"ctxd.signal"') == 1


def test_the_hellos_window_is_back_after_a_call_to_another_model(daemon):
    with daemon.connect(session="s", model="mine", window=1000) as conn:
        assert conn.usage(900, model="gpt-4o") == []
        assert kinds(conn.usage(760, model="mine")) == ["warn"]


def test_one_frame_that_passes_both_thresholds_gives_only_the_handoff(daemon):
    with daemon.connect(window=100000) as conn:
        conn.usage(70000)
        blocks = [{"type": "text", "text": letter * 40000} for letter in "ab"]
        assert kinds(conn.send(type="tool_result", tool="Read", content=blocks)[1]) == ["handoff"]


def test_an_edit_with_no_output_is_in_the_brief(daemon):
    with daemon.connect(session="private-notes") as conn:
        conn.send(type="tool_result", tool="write", path="src/new.py", content=[])
    assert b"## Files changed\n- `src/new.py`" in ctxd("handoff", "private-notes").stdout


def test_a_native_error_with_a_severity_keeps_its_session(daemon):
    with daemon.connect() as conn:
        (signal,) = overflow(conn, session="s", severity="error", timestamp="2026-01-01T00:00:00Z")
    assert signal["session"] == "s"


@pytest.mark.parametrize("hello", [{}, {"model": "sonnet"}])
def test_a_hello_that_names_no_exact_model_speaks_for_the_one_in_use(daemon, hello):
    with daemon.connect(session="s", window=1000, **hello) as conn:
        assert conn.usage(100, model="claude-sonnet-4-5") == []
        assert kinds(conn.usage(800, model="claude-sonnet-4-6")) == ["warn"]
