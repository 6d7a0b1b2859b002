"""`ctxd sessions`, and which session "continue" takes."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing

import pytest

from ctxd.client import wire
from tests.agents.installs import forget_agent_homes, succeed
from tests.harness import CTXD, ctxd, jsonl
from tests.samples import NEEDLE, log_of

CART, TAX = "3fa9c2e1-7b1d-4c55-9a10-0e6f2d8c41aa", "3fa9c2e1-99d0-4b21-8f3e-5a7c9b1d20bb"


class Agents:
    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder

    def tell(self, agent, session, event, cwd=None, **fields):
        payload = {"hook_event_name": event, "session_id": session, "cwd": str(cwd or self.folder), **fields}
        return wire.request(str(self.daemon.socket), {"type": "ctxd.hook", "agent": agent, "payload": payload})["reply"]

    def ask(self, agent, session, prompt, cwd=None, answer=None):
        """The line on the screen, and what the model is told."""
        reply = self.tell(agent, session, "UserPromptSubmit", cwd, prompt=prompt) or {}
        if answer:
            self.tell(agent, session, "Stop", cwd, last_assistant_message=answer)
        return reply.get("systemMessage", ""), reply.get("hookSpecificOutput", {}).get("additionalContext", "")

    def run(self, session, command, output="ok"):
        self.tell(
            "claude", session, "session.append", tool_name="Bash", tool_input={"command": command}, content=output
        )


def git(folder, *words):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], cwd=folder, check=True)


@pytest.fixture
def shop(home):
    (home / "blog").mkdir()
    (home / "shop" / "src").mkdir(parents=True)
    git(home / "shop", "init", "-q")
    git(home / "shop", "commit", "-qm", "start", "--allow-empty")
    git(home / "shop", "worktree", "add", "-q", home / "tree")
    return home / "shop"


@pytest.fixture
def agents(daemon, shop):
    return Agents(daemon, shop)


def listed(folder, *words):
    return json.loads(ctxd("sessions", "--json", *words, cwd=folder).stdout)["sessions"]


def names(folder, *words):
    return [each["session"] for each in listed(folder, *words)]


def test_it_lists_the_projects_sessions_with_the_daemon_up_down_and_restarted(agents, daemon, shop, home):
    agents.ask("claude", CART, "Add a cart.\n\x1b[2J[bold]now", shop / "src")
    agents.ask("codex", TAX, "Mend the tax.", home / "tree")
    agents.ask("claude", "post", "Write a post.", home / "blog")
    git(shop, "worktree", "remove", home / "tree")
    for change in (lambda: None, daemon.kill, daemon.start):
        change()
        assert [(each["id"], each["agent"], each["folder"]) for each in listed(shop)] == [
            ("3fa9c2e1-9", "codex", str(home / "tree")),
            ("3fa9c2e1-7", "claude", str(shop / "src")),
        ]
    _, tax, cart = ctxd("sessions", cwd=shop / "src").stdout.decode().splitlines()
    assert tax.split() == ["3fa9c2e1-9", "Codex", "just", "now", str(home / "tree"), "Mend", "the", "tax."]
    assert cart.endswith(r"Add a cart. \x1b[2J[bold]now")
    assert names(shop, "--all") == ["post", TAX, CART] and names(shop, "--limit", "1") == [TAX]
    assert any("Mend the tax." in row and "/tree" in row for row in ctxd("status").stdout.decode().splitlines())


def test_words_are_found_in_what_was_said_and_in_any_output(agents, shop, home):
    agents.ask("claude", CART, "Add a cart.", answer="The cause is Double Rounding.")
    agents.run(CART, "make", log_of())
    agents.ask("claude", TAX, "Mend the tax.")
    agents.run(TAX, "ctxd sessions", "Add a cart.")
    agents.ask("claude", "post", "Write a post on rounding.", home / "blog")
    assert names(shop, "rounded", "CARTS") == names(shop, NEEDLE) == names(shop, "what was the cart about?") == [CART]
    assert names(shop, "rounding", "--all") == ["post", CART]
    assert names(shop, "rounding", "tax") == names(shop, "transcript") == []
    assert ctxd("sessions", "absent", cwd=shop).returncode == 1


def test_a_session_of_an_older_store_is_listed_found_and_continued(agents, daemon, shop):
    agents.ask("codex", CART, "Add a cart.", answer="The cause is double rounding.")
    daemon.kill()
    newer = "'$.program', '$.project', '$.process', '$.continues', '$.is_idle_heir', '$.transcripts'"
    with closing(sqlite3.connect(daemon.store / "index.db")) as index, index:
        without = f"CAST(json_remove(CAST(value AS TEXT), {newer}) AS BLOB)"
        index.execute(f"UPDATE records SET value = {without} WHERE kind = 'session'")
    shutil.rmtree(daemon.store / "originals", ignore_errors=True)
    daemon.start()
    assert [(each["agent"], each["request"]) for each in listed(shop, "rounding")] == [(None, "Add a cart.")]
    assert (
        agents.ask("claude", "new", "continue")[0]
        == 'ctxd: carrying on from session 3fa9c2e1 (just now): "Add a cart."'
    )


def test_a_stream_tells_its_agent_and_any_name_gets_an_id_that_can_be_typed(agents, daemon, shop):
    opening = {"type": "system", "subtype": "init", "model": "m"}
    hello = {"type": "ctxd.hello", "session": "Ann's run; #2", "cwd": str(shop)}
    daemon.exchange(jsonl(hello, opening, {"type": "prompt", "content": "Add a cart."}))
    (session,) = listed(shop)
    assert session["agent"] == "claude" and "Add a cart." in agents.ask("codex", "new", f"continue {session['id']}")[1]


def test_continue_takes_the_agents_own_last_real_session_and_says_which(agents, shop):
    agents.ask("claude", CART, "Why is the cart total a cent off?", answer="The cause is double rounding.")
    agents.ask("codex", TAX, "Mend the tax.")
    agents.ask("claude", "glance", "Where were we?", answer="I do not know.")
    agents.run("glance", "git status")
    agents.ask("claude", "idle", "continue", answer="Sure.")

    line, told = agents.ask("claude", "heir", "continue", shop / "src")
    assert line == (
        'ctxd: carrying on from Claude Code\'s session 3fa9c2e1-7 (just now): "Why is the cart total a cent off?"'
        ' For Codex\'s session 3fa9c2e1-9, which is later, say "continue 3fa9c2e1-9" in a new conversation.'
    )
    assert "Claude Code's session 3fa9c2e1-7" in told and "double rounding" in told and "tax" not in told

    agents.run("heir", "pytest")
    line, told = agents.ask("claude", "glance", "continue")
    assert "session heir" in line and "a cent off" in line and "pytest" in told
    assert b"a cent off" in ctxd("handoff", cwd=shop / "src").stdout


def test_an_agent_with_no_session_takes_anothers_and_the_same_worktree_comes_first(agents, shop, home):
    agents.ask("codex", CART, "Add a cart.", home / "tree")
    agents.ask("codex", TAX, "Mend the tax.", shop / "src")
    assert "Codex's session 3fa9c2e1-7" in agents.ask("claude", "1", "continue", home / "tree")[0]
    assert "Mend the tax." in agents.ask("claude", "2", "continue")[0]
    event, context = {"type": "before_agent_start", "prompt": "continue"}, {"sessionId": "3", "cwd": str(shop)}
    assert b"carrying on from Codex" in ctxd("hook", "pi", input=jsonl({"event": event, "ctx": context})).stdout


def test_a_named_session_is_taken_and_an_unknown_ambiguous_or_foreign_name_is_said(agents, shop, home):
    agents.ask("codex", CART, "Add a cart.")
    agents.ask("claude", TAX, "Mend the tax.")
    agents.ask("claude", "b10c5e77", "Write a post.", home / "blog")
    for name, why in (("3fa9c2", "2 sessions start"), ("b10c5e77", "no session"), ("from gemini", "none of Gemini")):
        line, told = agents.ask("claude", "new", f"continue {name}", answer="I was given no session.")
        assert why in line and line in told and "brief" not in told
    assert "Add a cart." in agents.ask("claude", "new", "continue session 3FA9C2E1-7")[1]
    assert "Add a cart." in agents.ask("claude", "other", "continue from codex")[1]
    line, told = agents.ask("claude", TAX, "continue from codex")
    assert "has work of its own" in line and not told

    assert b"Add a cart." in ctxd("handoff", "3fa9c2e1-7", cwd=shop).stdout
    assert b"2 sessions start" in ctxd("handoff", "3fa", cwd=shop).stderr
    assert ctxd("handoff", "b10c", cwd=shop).returncode == 1


def test_a_clients_session_is_never_taken_for_the_start_of_anothers_name(agents, daemon, shop):
    agents.ask("claude", "customer-12", "Add a cart.")
    with daemon.connect(cwd=str(shop)) as client:
        assert client.send(type="ctxd.handoff", session="customer-1")[0]["code"] == "unknown_session"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which process is behind a hook")
def test_after_clear_it_takes_this_terminals_session_and_not_one_that_runs_in_another(agents, daemon, shop):
    def in_this_terminal(session, prompt):
        payload = {"hook_event_name": "UserPromptSubmit", "session_id": session, "cwd": str(shop), "prompt": prompt}
        hook = ["sh", "-c", '"$0" hook claude; true', CTXD]
        return subprocess.run(hook, input=jsonl(payload), capture_output=True).stdout.decode()

    in_this_terminal(CART, "Add a cart.")
    payload = {"hook_event_name": "UserPromptSubmit", "session_id": TAX, "cwd": str(shop), "prompt": "Mend the tax."}
    another = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", CTXD, "hook", "claude"]
    subprocess.run(another, input=jsonl(payload), check=True)
    assert names(shop) == [TAX, CART] and "Add a cart." in in_this_terminal("cleared", "continue")


def test_moving_to_another_agent_shows_no_text_in_its_arguments_and_keeps_to_the_project(agents, daemon, shop, home):
    agents.ask("claude", CART, "Add a cart.")
    agents.ask("claude", "post", "Write a post.", home / "blog")
    daemon.kill()
    (pi := home / "pi").write_text('#!/bin/sh\necho "$@"; ls -l "${1#@}"; cat "${1#@}"; exit 7\n')
    pi.chmod(0o700)
    ran = ctxd("continue", pi, "--", "-p", cwd=shop / "src")
    arguments, file, brief = ran.stdout.decode().split("\n", 2)
    assert arguments.endswith("/brief.md continue session 3fa9c2e1 -p") and ran.returncode == 7
    assert file.startswith("-rw-------") and "Add a cart." in brief and b"Claude Code's session" in ran.stderr
    for mistake, complaint in (
        ([pi, "post"], b"no session"),
        (["vim"], b"not one of"),
        ([home / "codex"], b"cannot run"),
    ):
        assert complaint in ctxd("continue", *mistake, cwd=shop).stderr


def test_at_a_usage_limit_the_user_is_told_the_command_and_at_a_passing_error_not(daemon):
    def told(error):
        event = {"type": "message_end", "message": {"stopReason": "error", "errorMessage": error}}
        return ctxd("hook", "pi", input=jsonl({"event": event, "ctx": {"sessionId": "s"}})).stdout

    assert b"`ctxd continue AGENT`" in told("You have hit your ChatGPT usage limit (plus plan). Try again in 90 min.")
    assert not told("429 Too many requests") and not told("prompt is too long: 210345 tokens > 200000 maximum")


def test_no_install_allows_a_model_more_than_to_get_and_to_search(home, monkeypatch):
    forget_agent_homes(monkeypatch)
    for agent in ("claude", "gemini", "opencode"):  # the others have no rules
        succeed("install", agent)
    claude = json.loads((home / ".claude/settings.json").read_text())["permissions"]["allow"]
    gemini = tomllib.loads((home / ".gemini/policies/ctxd.toml").read_text())["rule"]
    opencode = re.search(
        r'"fetchCommands": (\[.*?\])', (home / ".config/opencode/plugins/ctxd.js").read_text(), re.DOTALL
    )
    for allowed in (
        [rule.removeprefix("Bash(").removesuffix(":*)") for rule in claude if not rule.startswith("Read(")],
        [prefix for rule in gemini if rule["decision"] == "allow" for prefix in rule["commandPrefix"]],
        json.loads(opencode[1]),
    ):
        assert allowed == ["ctxd get", "ctxd search"]


def test_words_are_matched_as_a_search_matches_them(daemon):
    with daemon.connect(session="s") as agent:
        agent.send(type="prompt", content="Look at the uploader.")
        agent.send(type="assistant_text", content="I wrote a check for maxRetries.")
    assert [ctxd("sessions", "--all", word).returncode for word in ("max_retries", "written", "minRetries")] == [
        0,
        0,
        1,
    ]
