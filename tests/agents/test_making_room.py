"""Real agents in long runs against a strict model: cuts in Claude Code, and briefs in Codex and Gemini CLI."""

import base64
import json
import os
import re
from dataclasses import replace

import pytest

from tests.agents.installs import succeed
from tests.agents.model import MODEL_SUMMARY, Step
from tests.agents.profiles import Claude, Codex, Gemini, write
from tests.agents.sandbox import run_isolated
from tests.harness import jsonl
from tests.samples import NEEDLE, link_in, log_of

pytestmark = pytest.mark.agent

TASK = "Review every part, and never touch the vendor folder."
FACT = "the gate code is 48151623"
BRIEF = "# Handoff brief from ctxd"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
REF = "[0-9a-f]{20}"


@pytest.fixture
def claude(home):
    agent = Claude(home)
    succeed("install", "claude")
    return agent


def reads(agent, count, tokens, first=0):
    """Steps that each read a file of about this size. The first file has the fact in its middle."""
    steps = []
    for number in range(first, first + count):
        filler = f"plain{number:03} words{number:03} not used " * 4  # each file is as novel as the first
        lines = [f"{number:03} {line:04} {filler}" for line in range(tokens // 40)]
        if not number:
            lines[len(lines) // 2] = FACT
        write(agent.project / f"part-{number:03}.txt", "\n".join(lines) + "\n")
        steps.append(agent.read(agent.project / f"part-{number:03}.txt"))
    return steps


def fetch_the_fact(agent):
    """A step that knows only one link: the brief's to the transcript, or else the first stub's."""

    def step(request):
        transcript = re.search(f"(?i)transcript.*?({REF})", request.text.partition(BRIEF)[2], re.DOTALL)
        ref = transcript[1] if transcript else re.search(REF, request.results[0].text)[0]
        return agent.shell(f"ctxd get {ref} --grep 'gate code'")

    return step


def cuts(daemon):
    return [entry for entry in daemon.logged("signal") if entry["signal"] == "cut"]


def assert_finished(run, script):
    assert run.code == 0, run.output
    assert len(run.requests) == len(script) + 1 and not run.summary_requests
    assert all("too long" in request.refusal for request in run.refused), run.refused[-1].refusal


def test_claude_runs_for_three_windows_and_on_after_a_restart(claude, daemon):
    script = [*reads(claude, 32, 19_000), fetch_the_fact(claude)]
    run = claude.run(script, prompt=TASK, window=200_000)

    assert_finished(run, script)
    assert not run.refused and len(cuts(daemon)) >= 3
    assert all(TASK in request.text and "% full" not in request.text for request in run.requests)
    assert FACT not in run.requests[-2].text and FACT in run.requests[-1].result.text

    daemon.kill()
    resumed = claude.run([], "--continue", prompt="And now?", window=200_000)
    assert_finished(resumed, [])
    assert [each.text for each in resumed.requests[0].results] == [each.text for each in run.requests[-1].results]


def test_a_fork_of_claude_holds_its_links_and_is_told_what_to_do_about_a_dead_one(claude, daemon):
    write(claude.project / "check", f"#!/bin/sh\ncat <<'END'\n{log_of()}END\n")
    (claude.project / "check").chmod(0o755)
    link = link_in(claude.run([claude.shell("./check")]).requests[-1].result.text)
    (parent,) = sessions()

    assert_finished(claude.run([], "--continue", "--fork-session", prompt="And now?"), [])
    (fork,) = sessions() - {parent}
    assert link.name in succeed("search", "--session", fork, NEEDLE)

    link.unlink()
    told = claude.run([claude.read(link)]).requests[-1].text
    assert "cannot be restored" in told and "run the tool again" in told


def sessions():
    return {each["session"] for each in json.loads(succeed("status", "--json"))["sessions"]}


def test_claude_hands_off_after_an_overflow_that_no_known_window_explains(claude, daemon):
    first, *rest = reads(claude, 3, 3000)
    writes = [
        Step("Write", {"file_path": str(claude.project / f"{n}.txt"), "content": "a line\n" * 1500}) for n in range(17)
    ]
    wordy = [replace(step, text=f"On step {n}. {'I think so. ' * 1500}") for n, step in enumerate([*rest, *writes])]
    script = [first, *wordy, fetch_the_fact(claude)]
    run = claude.run(script, "--allowedTools", "Write", prompt=TASK, window=90_000)

    assert_finished(run, script)
    assert cuts(daemon)[0]["reason"] == "overflow" and 1 <= len(run.refused) <= 2
    assert run.requests[-1].text.count(BRIEF) == 1 and TASK in run.requests[-1].text
    assert FACT in run.requests[-1].result.text


def test_a_claude_sub_agent_is_cut_and_its_parent_is_not(claude, start_daemon):
    daemon = start_daemon("[history]\nmax_tokens = 70000")
    script = [claude.delegate(TASK), *reads(claude, 25, 7000), fetch_the_fact(claude), Step(text="All reviewed.")]
    run = claude.run(script, window=75_000)

    assert_finished(run, script)
    assert not run.refused and {bool(cut["agent"]) for cut in cuts(daemon)} == {True}
    assert TASK in run.requests[-2].text and FACT in run.requests[-2].result.text
    assert "All reviewed." in run.requests[-1].result.text


def test_results_that_refill_the_window_at_once_do_not_trip_claudes_thrashing_guard(claude, daemon):
    script = reads(claude, 11, 17_000)
    run = claude.run(script, prompt=TASK, window=70_000)

    assert_finished(run, script)
    assert len(cuts(daemon)) >= 4


def test_claudes_default_model_keeps_images_writes_and_parallel_calls_in_order_across_cuts(claude, start_daemon):
    daemon = start_daemon("[history]\nmax_tokens = 70000")
    (claude.project / "dot.png").write_bytes(base64.b64decode(PNG))
    notes = str(claude.project / "notes.txt")
    first, *rest = reads(claude, 5, 5000)
    script = [
        first,
        claude.read(claude.project / "dot.png"),
        Step("Write", {"file_path": notes, "content": "one\n" + "a long line of notes\n" * 900}),
        *(replace(step, copies=2) for step in rest),
        *reads(claude, 3, 7000, first=5),
        Step("Edit", {"file_path": notes, "old_string": "one\n", "new_string": "two\n"}),
        first,
    ]
    options = ["--model", "claude-opus-5-6", "--allowedTools", "Write,Edit"]
    run = claude.run(script, *options, prompt=TASK, window=80_000)

    assert_finished(run, script)
    assert cuts(daemon) and not run.refused
    assert FACT not in run.requests[-2].text and FACT in run.requests[-1].result.text  # a file can be read again
    assert not run.requests[-2].result.failed


def test_words_typed_while_claude_works_outlive_the_result_that_they_came_with(claude, start_daemon):
    daemon = start_daemon("[history]\nmax_tokens = 70000")
    stdin, keyboard = os.pipe()
    typed = "Also, use tabs."

    def say(text):
        os.write(keyboard, jsonl({"type": "user", "message": {"role": "user", "content": text}}))

    def interrupt(_):
        say(typed)
        return first

    say(TASK)
    first, *rest = reads(claude, 12, 7000)
    script = [interrupt, *rest, lambda _: os.close(keyboard) or Step()]
    streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    command = ["claude", "-p", "--model", "claude-sonnet-4-5", "--permission-mode", "default", *streams]
    run = run_isolated(claude.home, command, claude.environment, script, stdin, window=75_000)
    os.close(stdin)

    assert len(cuts(daemon)) > 1 and FACT not in run.requests[-1].text and not run.refused
    seen = [request.text.count(typed) for request in run.requests]
    assert seen == sorted(seen) and seen[-1] == 1


@pytest.mark.parametrize(("typed", "is_ours"), [("/compact", True), ("/compact keep the plan", False)])
def test_a_compact_with_instructions_is_the_users(claude, daemon, typed, is_ours):
    before = claude.run(reads(claude, 5, 9000), prompt=TASK, window=200_000).requests[-1]
    compaction = claude.run([], "--continue", prompt=typed, window=200_000)
    (resumed,) = claude.run([], "--continue", prompt="Go on.", window=200_000).requests

    assert TASK in resumed.text and resumed.tokens < 0.75 * before.tokens
    assert len(cuts(daemon)) == is_ours
    assert bool(compaction.summary_requests) == (MODEL_SUMMARY in resumed.text) == (not is_ours)


def test_with_the_daemon_gone_claude_compacts_by_itself(claude, daemon):
    script = reads(claude, 3, 6000)
    run = claude.run([*script, lambda _: daemon.kill() or Step(overflow=True)], window=200_000)
    assert run.code == 0 and MODEL_SUMMARY in run.requests[-1].text


def test_codex_runs_for_three_windows_with_a_brief_and_a_transcript_after_each_compaction(home, daemon):
    codex = Codex(home)
    succeed("install", "codex")
    script = [*reads(codex, 22, 6000), fetch_the_fact(codex)]
    limits = ["-c", "model_context_window=50000", "-c", 'sandbox_mode="workspace-write"']
    run = codex.run(script, *limits, prompt=TASK, window=56_000)

    assert run.code == 0 and not run.refused, run.output
    assert len(run.summary_requests) >= 3
    assert TASK in run.requests[-1].text.partition(BRIEF)[2]
    assert FACT not in run.requests[-2].text and FACT in run.requests[-1].result.text


def test_codexs_overflow_reaches_watchers_and_its_warning_needs_no_transcript(home, start_daemon):
    daemon = start_daemon('[models."gpt-5.5"]\nwindow = 100000')
    codex = Codex(home)
    succeed("install", "codex")
    run = codex.run(
        [codex.shell("true", tokens=80_000), codex.shell("true", tokens=81_000), Step(overflow=True)], "--ephemeral"
    )

    assert run.requests[-1].text.count("% full") == 1
    assert [(entry["signal"], entry["reason"]) for entry in daemon.logged("signal")][-1] == ("handoff", "overflow")


def test_gemini_gets_a_brief_and_a_transcript_after_each_compression(home, daemon):
    gemini = Gemini(home)
    write(home / ".gemini/settings.json", (home / ".gemini/settings.json").read_text().replace("0.85", "0.04"))
    succeed("install", "gemini")
    runs = [gemini.run(reads(gemini, 4, 6000), prompt=TASK, window=80_000)]
    for first in range(4, 28, 8):
        script = reads(gemini, 8, 6000, first) + ([fetch_the_fact(gemini)] if first == 20 else [])
        runs.append(gemini.run(script, "--resume", "latest", prompt=f"Now from part {first}.", window=100_000))

    assert all(run.code == 0 and not run.refused for run in runs), runs[-1].output
    last = runs[-1].requests
    assert MODEL_SUMMARY in last[-1].text and TASK in last[-1].text.partition(BRIEF)[2]
    assert FACT not in last[-2].text and FACT in last[-1].result.text
