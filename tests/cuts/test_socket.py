"""Cuts through a real daemon."""

import json
import re
import subprocess

from ctxd.session.brief import BRIEF_TITLE
from tests.cuts.loop import Loop, OnSocket, source
from tests.harness import ctxd, jsonl
from tests.samples import frames_of, link_in, log_of


def test_a_killed_daemon_repeats_the_cut_and_what_left_can_be_read_and_searched(daemon, request):
    loop = Loop(OnSocket(daemon), 8_000)
    loop.chat("The vault code is zebra42.", "Remember it.")
    while not loop.cuts:
        loop.chat("Noted. " * 100, "Go on.")
    before = loop.fit()
    request.getfixturevalue("cold_starts")  # forks share one seed for hashing, and so one order of sets
    daemon.restart()
    assert loop.fit() == before and len(loop.cuts) == 1
    brief = ctxd("get", loop.cuts[0]["anchor"]).stdout.decode()
    assert brief in loop.text and BRIEF_TITLE in brief
    found = subprocess.run(["grep", "-B1", "zebra42", link_in(brief)], capture_output=True, text=True)
    assert re.fullmatch(r"=== turn 1: model \| .*\nThe vault code is zebra42.\n", found.stdout)
    assert b"zebra42" in ctxd("search", "vault", "--session", "s").stdout
    assert str(link_in(brief)).encode() in ctxd("handoff", "s").stdout


def test_with_the_store_failing_there_is_no_cut_and_the_log_says_why(daemon):
    loop = Loop(OnSocket(daemon), 100_000, told_window=4_000)
    daemon.store.mkdir(parents=True, exist_ok=True)
    (daemon.store / "incoming").write_text("not a folder")
    for number in range(8):
        loop.read(f"module{number}")
    assert loop.fit() == loop.body and loop.told[-1]["code"] == "cut_failed"
    assert "Not a directory" in daemon.logged("cut_failed")[0]["reason"]


def test_only_the_messages_change_in_either_framing(daemon):
    loop = Loop(None, 0)
    for name in "abcdef":
        loop.step(name * 3000, ask=False)
    head, messages = (
        b'{"temperature" : 1.50, "x":"\\u00e9",\n"messages": ',
        json.dumps(loop.messages, indent=1).encode(),
    )
    frame = b"".join(b"data: " + line + b"\n" for line in (head + messages + b" }").split(b"\n")) + b"\n"
    reply = daemon.exchange(jsonl({"type": "ctxd.hello", "history": True, "window": 5000}) + frame)
    signal, cut = reply.split(b"\n\n")[:2]
    assert signal.startswith(b"event: ctxd.signal") and cut.startswith(b'data: {"temperature" : 1.50, "x":"\\u00e9",')
    assert len(json.loads(cut.replace(b"data: ", b""))["messages"]) == 13 and len(cut) < 0.7 * len(frame)


def test_without_the_hello_field_no_request_is_cut(daemon):
    loop = Loop(None, 0)
    for name in "abcdef":
        loop.step(name * 3000, ask=False)
    assert daemon.exchange(jsonl({"type": "ctxd.hello", "window": 2000}, loop.body)) == jsonl(loop.body)


def test_with_state_on_the_server_only_new_results_are_shortened(daemon):
    output = {"type": "function_call_output", "call_id": "c", "output": log_of(2000)}
    request = {"previous_response_id": "resp_1", "input": [output, {"role": "user", "content": "word " * 9000}]}
    (reply,) = frames_of(daemon.exchange(jsonl({"type": "ctxd.hello", "history": True, "window": 2000}, request)))
    assert link_in(reply["input"][0]["output"]).read_text() == log_of(2000) and reply["input"][1] == request["input"][1]


def test_a_request_whose_messages_are_not_messages_passes_with_a_notice(daemon):
    for messages in ([{"role": "system", "content": "hi"}, {"role": "wizard"}], [1, 2], "hello", []):
        frames = jsonl({"type": "ctxd.hello", "history": True}, {"model": "m", "messages": messages})
        notice, reply = frames_of(daemon.exchange(frames))
        assert (notice["code"], reply["messages"]) == ("history_malformed", messages)


def test_after_a_purge_the_history_is_cut_anew_so_that_its_links_hold(daemon):
    loop = Loop(OnSocket(daemon), 8_000)
    loop.read_until_cut()
    ctxd("purge", "--yes")
    loop.ask()
    assert len(loop.cuts) == 2 and source("module0").encode() in loop.reachable()
