"""What the store's transcript holds of a real agent's session that had no cut, and what its commands are told."""

import re
from collections import Counter
from contextlib import suppress

import pytest

from ctxd.transcript import form
from tests.agents.installs import succeed
from tests.agents.model import Step
from tests.agents.plugin_profiles import CurrentPi
from tests.agents.profiles import Claude, Codex, Gemini, Opencode, Pi, write
from tests.agents.sandbox import PROGRAMS, run_isolated
from tests.gateway.test_real_agents import CodexCodeMode
from tests.harness import CTXD, eventually

pytestmark = pytest.mark.agent

CHECK = """#!/bin/bash
echo "outcome of $1"
case $1 in
    failing) exit 3 ;;
    long) seq -f 'step %05g of the long build is fine so far' 400 ;;
    who) env | grep -E '^(CTXD_SESSION|CLAUDE_CODE_SESSION_ID|CODEX_THREAD_ID|PI_SESSION_ID)=' ;;
esac
"""
RESUME = {"codex": ["resume", "--last"], "gemini": ["--resume", "latest"]}
_TOPIC = re.compile(r"(?:check|outcome of) (\w+)")


def run(agent, route, prompt, script, *options):
    """As if in the shell of another agent."""
    program, *arguments = agent.command(prompt, *options)
    command = [*([] if route == "installed" else [CTXD, "wrap"]), PROGRAMS / program, *arguments]
    done = run_isolated(agent.home, command, agent.environment | {"CTXD_SESSION": "outer"}, script)
    assert done.code == 0 and len(done.requests) == len(script), done.output
    return done


def transcript_with(daemon, words):
    """Its session and its entries, once the model has said these words in it."""

    def found():
        for file in (daemon.store / "originals").iterdir():
            with suppress(FileNotFoundError):
                session = form.owner_of(file.name, data := file.read_bytes())
                entries = list(form.read(data.decode()))
                if session and any(entry.kind == "model" and entry.text == words for entry in entries):
                    return session, entries
        return None

    return eventually(found)


def outline(entries):
    """Each message, with the calls and outcomes that follow it in any order. Those go by `check`'s argument."""
    messages = []
    for entry in entries:
        if entry.kind in ("user", "model"):
            messages.append((entry.kind, entry.text.strip('"'), Counter()))  # `opencode run` quotes its argument
        elif entry.kind in ("call", "result", "failure") and entry.text:
            topic = "refused" if "no_such_tool" in entry.heading + entry.text else _TOPIC.search(entry.text)[1]
            messages[-1][2]["call" if entry.kind == "call" else "outcome", topic] += 1
    return messages


def step_about(topic, words, copies=1, calls=1):
    return "model", words, Counter({("call", topic): copies * calls, ("outcome", topic): copies})


@pytest.mark.parametrize(
    ("profile", "route"),
    [
        *((each, "installed") for each in (Claude, Opencode, Pi, CurrentPi, Codex, CodexCodeMode, Gemini)),
        (Pi, "wrapped"),
        (Claude, "both"),
    ],
)
def test_a_session_is_there_once_and_in_order(home, daemon, profile, route):
    agent = profile(home)
    write(agent.project / "check", CHECK)
    (agent.project / "check").chmod(0o755)
    if route != "wrapped":
        succeed("install", agent.name)
    calls = 2 if profile is CodexCodeMode else 1  # the script, and the command that it runs
    script = [
        agent.shell("./check parallel", text="The cause is the cache; the disk is ruled out.", copies=2),
        agent.shell("./check failing", text="This one should fail."),
        Step("no_such_tool", {"what": "anything"}, text="No hook may hear of this one."),
        agent.shell("./check long", text="Now the whole build."),
    ]
    expected = [
        ("user", "Why is part 7 corrupt?", Counter()),
        step_about("parallel", script[0].text, 2, calls),
        step_about("failing", script[1].text, 1, calls),
        step_about("refused", script[2].text),
        step_about("long", script[3].text, 1, calls),
    ]
    if has_sub_agent := hasattr(agent, "delegate"):
        inner = agent.shell("./check inner", text="I am the helper.")
        script += [agent.delegate("Run check helper."), inner, Step(text="The outcome of helper is good.")]
        expected.append(step_about("helper", Step.text))
    run(agent, route, expected[0][1], [*script, Step(text="A stale cache corrupts it.")])
    transcript_with(daemon, "A stale cache corrupts it.")
    script = [agent.shell("./check who", text="One more look."), Step(text="It is cleared.")]
    last = run(agent, route, "Then clear it.", script, *RESUME.get(agent.name, ["--continue"])).requests[-1]
    expected += [("model", "A stale cache corrupts it.", Counter()), ("user", "Then clear it.", Counter())]
    expected += [step_about("who", "One more look.", 1, calls), ("model", "It is cleared.", Counter())]

    session, entries = transcript_with(daemon, "It is cleared.")
    assert outline(entries) == expected
    assert any(entry.kind == "failure" and entry.heading.endswith("failing (exit 3)") for entry in entries)
    (ref,) = next(entry.links for entry in entries if "outcome of long" in entry.text)
    assert (daemon.store / "originals" / ref).read_text().count("is fine") == 400
    if has_sub_agent:
        report = ("model", "The outcome of helper is good.", Counter())
        assert outline(transcript_with(daemon, report[1])[1])[-2:] == [step_about("inner", inner.text), report]
    variables = dict(re.findall(r"(\w+_(?:SESSION|ID))=([\w-]+)", last.result.text))
    if agent.name in ("codex", "gemini"):  # no hook of theirs can set a variable
        variables.pop("CTXD_SESSION", None)
    assert set(variables.values()) == (set() if profile is Gemini else {session})
