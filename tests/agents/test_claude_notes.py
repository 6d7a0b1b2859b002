"""The real Claude Code has its own model write notes beside its loop, and its cuts carry them."""

import itertools
import random
import re
import threading
import time
from dataclasses import replace

import pytest

from ctxd.session.brief_form import END
from tests.agents.installs import succeed
from tests.agents.model import Notes, Step
from tests.agents.profiles import Claude, write
from tests.agents.terminal import at_the_keyboard
from tests.agents.test_at_the_keyboard import clear, converse
from tests.agents.test_making_room import BRIEF, TASK, cuts
from tests.harness import eventually

pytestmark = pytest.mark.agent

CONFIG = "[history]\nmax_tokens = 100000\n"
DUE_TOKENS, OVERDUE_TOKENS = 70_000, 81_000  # notes are asked for between these
LAST_TOKENS = 88_000  # only the last request before a cut has more
HEADING = "## A model's notes (may be wrong)"
QUESTION = "ctxd is about to move"
MAX_STEPS = 150
PATIENCE_S = 50  # less than the minute for which Claude Code can hold its exit
_WORDS = ("ledger", "invoice", "column", "index", "retry", "buffer", "parser", "tenant", "quota", "schema", "cursor")


@pytest.fixture
def claude(home):
    agent = Claude(home)
    write(agent.project / "shop/CLAUDE.md", "Money is always in cents.")
    write(agent.project / "shop/cart.py", "items = []\n")
    succeed("install", "claude")
    return agent


def prose(seed, paragraphs=10):
    """About 200 tokens a paragraph, and no two alike."""
    pick = random.Random(seed)
    lines = (" ".join(f"{pick.choice(_WORDS)}{pick.randrange(999)}" for _ in range(60)) for _ in range(paragraphs))
    return "\n\n".join(f"I chose {line}." for line in lines)


def speech(seed, request):
    """Long while notes are far off, to save time."""
    return prose(seed, min(max((DUE_TOKENS + 3000 - request.tokens) // 200, 13), 60))


def talk(claude, until, meanwhile=lambda request: None):
    """Wordy steps, with parallel calls and a folder's rules among them, up to the end of a turn."""
    read = claude.read(claude.project / "shop/cart.py")
    calls = itertools.cycle([claude.shell("true"), read, replace(read, copies=3, pause_s=0.2)])
    seeds = itertools.count()

    def step(request):
        meanwhile(request)
        return Step(text="All done.") if until(request) else replace(next(calls), text=speech(next(seeds), request))

    return [step] * MAX_STEPS


def answers(daemon):
    return daemon.logged("notes_written") + daemon.logged("notes_failed")


class Writer:
    """Answers a request for notes only once it is released. Each set has its number."""

    def __init__(self, daemon, answer=lambda number, request: Step(text=f"Set {number} of the notes.")):
        self.daemon, self.answer, self.gates = daemon, answer, []
        self.calls_meanwhile = 0

    def __call__(self, request):
        self.gates.append(gate := threading.Event())
        number = len(self.gates)
        gate.wait(PATIENCE_S)
        gate.set()
        return self.answer(number, request)

    @property
    def is_writing(self):
        return bool(self.gates) and not self.gates[-1].is_set()

    def release(self):
        before = len(answers(self.daemon))
        self.gates[-1].set()
        eventually(lambda: len(answers(self.daemon)) > before)

    def await_first(self, request):
        """A scripted loop is quick enough to reach its cut before the question has been put."""
        if request.tokens > OVERDUE_TOKENS:
            eventually(lambda: self.gates)

    def keep_pace(self, request):
        """The notes take two calls of the loop, each of a second."""
        self.await_first(request)
        if self.is_writing:
            time.sleep(1)
            self.calls_meanwhile += 1
            if self.calls_meanwhile % 2 == 0:
                self.release()


def as_cached(value):
    """The marks for the cache are no part of what it holds, and a string stands for one block of text."""
    if isinstance(value, list):
        return list(map(as_cached, value))
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(value["content"], str):
        value = value | {"content": [{"type": "text", "text": value["content"]}]}
    return {key: as_cached(each) for key, each in value.items() if key != "cache_control"}


def assert_extends_one(side, requests):
    """It adds only the answer's words and the question."""
    *repeated, said, _ = side.history
    assert as_cached(side.body | {"messages": repeated}) in [as_cached(each.body) for each in requests]
    assert said["role"] == "assistant" and "cache_control" in said["content"][-1]


def notes_in(request):
    return request.text.partition(BRIEF)[2].partition(END)[0].partition(HEADING)[2]


def after_cuts(requests):
    return [after for before, after in itertools.pairwise(requests) if after.tokens < before.tokens]


def saved(claude):
    return "".join(path.read_text() for path in (claude.home / ".claude/projects").rglob("*.jsonl"))


def test_notes_are_written_meanwhile_and_every_later_cut_has_them_also_after_a_restart(claude, start_daemon):
    daemon = start_daemon(CONFIG)
    writer, saved_before_the_cut = Writer(daemon), []

    def meanwhile(request):
        writer.keep_pace(request)
        if answers(daemon) and not cuts(daemon):
            saved_before_the_cut.append(saved(claude))

    script = talk(claude, lambda request: "Set 2" in request.text, meanwhile)
    run = claude.run([*script, Notes(writer)], prompt=TASK, window=200_000)

    assert run.code == 0 and not run.refused and not run.summary_requests and "Set " not in run.output
    assert len(run.notes_requests) == 2 and writer.calls_meanwhile == 4
    for side in run.notes_requests:
        assert side.tokens > DUE_TOKENS
        assert_extends_one(side, run.requests)
    assert [each["input_tokens"] for each in answers(daemon)] == [each.tokens for each in run.notes_requests]
    assert TASK in saved_before_the_cut[-1] and "Set 1" not in saved_before_the_cut[-1]
    assert QUESTION not in saved(claude) and not any(QUESTION in each.text for each in run.requests)
    carried = [notes_in(each) for each in after_cuts(run.requests)]
    assert "Set 1" in carried[0] and all(carried) and "Set 2" in carried[-1] and "Set 1" not in carried[-1]
    assert "Set 1" in notes_in(run.notes_requests[1])

    daemon.restart()
    (resumed,) = claude.run([], "--continue", prompt="And now?", window=200_000).requests
    assert notes_in(resumed) == carried[-1]


def test_late_notes_are_in_the_next_cut(claude, start_daemon):
    daemon = start_daemon(CONFIG)
    writer = Writer(daemon)

    def meanwhile(request):
        writer.await_first(request)
        if cuts(daemon) and not answers(daemon):
            writer.release()

    script = talk(claude, lambda _: len(cuts(daemon)) > 1, meanwhile)
    run = claude.run([*script, Notes(writer)], prompt=TASK, window=200_000)

    assert run.code == 0 and not run.refused
    first, second = after_cuts(run.requests)
    assert HEADING not in first.text and "Set 1" in notes_in(second)


def test_after_an_error_and_then_a_tool_call_no_tool_has_run_and_the_cut_goes_ahead(claude, start_daemon):
    daemon = start_daemon(CONFIG)
    write(claude.project / "check", "#!/bin/sh\ntouch ran\n")
    (claude.project / "check").chmod(0o755)
    replies = iter([Step(status=400, text="No."), claude.shell("./check")])

    def meanwhile(request):
        if request.tokens > OVERDUE_TOKENS:
            eventually(lambda: len(answers(daemon)) >= (2 if request.tokens > LAST_TOKENS else 1))

    script = talk(claude, lambda _: cuts(daemon), meanwhile)
    run = claude.run([*script, Notes(lambda _: next(replies))], prompt=TASK, window=200_000)

    assert run.code == 0 and "No." not in run.output and not (claude.project / "ran").exists()
    assert [each["reason"] for each in answers(daemon)] == ["HTTP 400", "the answer was a tool call"]
    assert len(run.notes_requests) == 2 and not any(QUESTION in each.text for each in run.requests)
    assert cuts(daemon) and HEADING not in run.requests[-1].text


def test_a_sub_agent_and_its_parent_each_get_their_own_notes(claude, start_daemon):
    daemon = start_daemon(CONFIG)
    errand, delegated = "Audit the licences.", []

    def is_the_childs(request):
        return errand in str(request.history[0])

    writer = Writer(daemon, lambda _, request: Step(text="The child's." if is_the_childs(request) else "The parent's."))
    keep_talking = talk(claude, lambda request: BRIEF in request.text, writer.keep_pace)[0]

    def step(request):
        if answers(daemon) and not delegated:
            delegated.append(request)
            return claude.delegate(errand)
        if is_the_childs(request) and request.tokens > OVERDUE_TOKENS:
            eventually(lambda: len(writer.gates) == 2)
        return keep_talking(request)

    script = [*[step] * MAX_STEPS, Notes(writer)]
    run = claude.run(script, "--model", "claude-opus-5-6", prompt=TASK, window=200_000)

    assert run.code == 0 and not run.refused
    assert [is_the_childs(each) for each in run.notes_requests] == [False, True]
    for side in run.notes_requests:
        assert_extends_one(side, run.requests)
    childs, parents = ([each for each in run.requests if is_the_childs(each) == wanted] for wanted in (True, False))
    assert "The child's." in notes_in(childs[-1]) and not any("The parent's." in each.text for each in childs)
    assert "The parent's." in notes_in(parents[-1]) and not any("The child's." in each.text for each in parents)


def test_none_are_asked_for_when_they_are_off_and_an_exit_does_not_wait_for_any(claude, start_daemon):
    daemon = start_daemon(f"{CONFIG}notes = false")
    run = claude.run(talk(claude, lambda request: request.tokens > OVERDUE_TOKENS), prompt=TASK, window=200_000)
    assert run.code == 0 and not run.notes_requests and not daemon.logged("notes_asked")

    daemon.config.write_text(CONFIG)
    writer = Writer(daemon.restart())
    script = [claude.shell("true"), claude.shell("true"), lambda _: eventually(lambda: writer.gates) and Step()]
    run = claude.run([*script, Notes(writer)], "--continue", window=200_000)
    assert run.code == 0 and writer.is_writing and not cuts(daemon)


def test_a_chat_gets_notes_unseen_and_continue_carries_them_whole(claude, start_daemon):
    daemon = start_daemon(CONFIG)
    long_notes = "\n".join(f"- Finding {number}: {prose(-number, 1)}" for number in range(1, 20))
    writer, turns = Writer(daemon, lambda *_: Step(text=long_notes)), itertools.count()

    def chat_until(is_over):
        while not is_over():
            say(next(turns))

    def say(turn):
        answer = f"Reply {turn}."
        assert turn < MAX_STEPS
        terminal.model.script.append(lambda request: Step(text=f"{speech(turn, request)}\n\n{answer}"))
        terminal.type(f"Question {turn}?")
        terminal.wait_for(answer)
        terminal.wait_until_gone("esc to interrupt")

    def chat_until_asked(count):
        chat_until(lambda: terminal.model.requests[-1].tokens > OVERDUE_TOKENS)
        eventually(lambda: len(writer.gates) == count)

    with at_the_keyboard(claude, window=200_000) as terminal:
        terminal.model.notes = writer
        converse(terminal, TASK)
        chat_until_asked(1)
        writer.release()
        assert_extends_one(terminal.model.notes_requests[0], terminal.model.requests)
        screen = converse(terminal, "Anything else?")
        assert "Finding" not in screen and QUESTION not in screen and "notes" not in screen

        chat_until(lambda: cuts(daemon))
        terminal.tmux("resize-window", "-y", "900")  # what a cut keeps is drawn again, below its line
        assert re.search("ctxd: made room.*notes", terminal.wait_for("ctxd: made room"))
        terminal.tmux("resize-window", "-y", "120")
        assert long_notes in notes_in(terminal.model.requests[-1])

        converse(terminal, "Thanks.")
        clear(terminal)
        converse(terminal, "continue")
        assert len(long_notes) > 10_000 and long_notes in notes_in(terminal.model.requests[-1])

        chat_until_asked(2)
        chat_until(lambda: len(cuts(daemon)) > 1)
        assert terminal.model.requests[-1].text.count(long_notes) == 1
        assert long_notes in notes_in(terminal.model.requests[-1])

        converse(terminal, "Thanks.")
        clear(terminal)
        writer.release()
        asked, written = (daemon.logged(event) for event in ("notes_asked", "notes_written"))
        assert [each["session"] for each in written] == [each["session"] for each in asked]
        assert not terminal.model.refused
