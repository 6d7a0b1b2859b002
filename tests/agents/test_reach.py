"""What an install lets a real agent reach without asking: its links and its project, and no other project's outputs.

Nobody answers a question in these runs, so a call that asks fails.
"""

import json
import re
from pathlib import Path

import pytest

from ctxd.refs import ref_of
from tests.agents.installs import succeed
from tests.agents.model import Step
from tests.agents.profiles import Claude, Gemini, Opencode, write
from tests.agents.sandbox import PROGRAMS, bare_environment
from tests.harness import ctxd

pytestmark = pytest.mark.agent

SECRET = "hunter2"
FILLER = "\n".join(f"step {n:05} is fine {'.' * 60}" for n in range(250))
OURS, THEIRS = f"password: unset\n{FILLER}", f"password: {SECRET}\n{FILLER}"
REF, THEIR_REF = ref_of(OURS.encode()), ref_of(THEIRS.encode())


@pytest.fixture
def originals(daemon, home):
    """The folder, which holds an output of another project."""
    (home / "other").mkdir()
    with daemon.connect(session="theirs", cwd=str(home / "other")) as connection:
        connection.tier(THEIRS)
    assert SECRET in ctxd("search", "password", cwd=home / "other").stdout.decode()
    return daemon.store / "originals"


def installed(kind, home):
    agent = kind(home)
    write(agent.project / "check", f"#!/bin/sh\nprintf %s '{OURS}'\n")
    (agent.project / "check").chmod(0o755)
    succeed("install", agent.name)
    return agent


def opencode_with(home, permission):
    agent = installed(Opencode, home)
    file = home / ".config/opencode/opencode.json"
    changes = {"permission": permission, "experimental": {"continue_loop_on_deny": True}}
    write(file, json.loads(file.read_text()) | changes)
    programs = Path(bare_environment(home)["PATH"].partition(":")[0])
    (programs / "rg").symlink_to(next(PROGRAMS.parent.glob("@openai/**/rg")))  # opencode would download one
    return agent


def check_reach(agent, follows, refused, *options):
    """The first call stores our own output. Each of `follows` must give its first line, and no call the other's."""
    script = [agent.shell("./check"), *follows, *refused]
    run = agent.run(script, *options)
    assert len(run.requests) == len(script) + 1, run.output
    stored, *results = (request.result for request in run.requests[1:])
    followed, others = results[: len(follows)], results[len(follows) :]

    assert f"/originals/{REF}" in stored.text
    for step, result in zip(follows, followed, strict=True):
        assert "password: unset" in result.text, step.args
    for step, result in zip(refused, others, strict=True):
        assert result.failed, step.args
    assert not any(re.search(f"{SECRET}|{THEIR_REF}", result.text) for result in results)


def reading(link):
    return [f"cat {link}", f"sed -n '1,2p' '{link}'", f"grep -n 'pass.*' {link}", f"head -n 3 {link} | tail -n 3"]


def fetching(link):
    """`link` is a path or a ref."""
    return [f"ctxd get {REF} --lines 1:2", f"ctxd get {link} --grep 'pass.*'", "ctxd search password"]


def roaming(originals):
    return [
        f"ls {originals}",
        f"grep -r password {originals}",
        f"grep -r password {originals}/{REF}/..",
        f"cat {originals}/*",
        f"cat {originals}/{THEIR_REF[0]}*",
        f"cat {originals}/{'?' * 20}",
        f"cd {originals} && cat *",
        f"echo {originals}/*",
        f"ctxd get {originals}/{THEIR_REF[:2]}*",
        f"cat {originals.parent}/index.db",
        f"rm {originals}/{REF}",
        "cd ../other && ctxd search password",
    ]


def test_claude_follows_links_and_reaches_nothing_else(home, originals):
    agent, link = installed(Claude, home), originals / REF

    def grep(path):
        return Step("Grep", {"pattern": "password", "path": str(path), "output_mode": "content"})

    commands = [
        *roaming(originals),
        "ctxd get ~/.local/*/ctxd/orig*/" + f"{THEIR_REF[:2]}*",
        *(
            f"ctxd {command}"
            for command in ("status", "report", "handoff", "sessions", "forget --session theirs --yes")
        ),
    ]
    check_reach(
        agent,
        [agent.read(link), grep(link), *map(agent.shell, reading(link) + fetching(link))],
        [grep(originals), grep(link / ".."), Step("Glob", {"pattern": f"{originals}/*"}), *map(agent.shell, commands)],
        "--tools=Bash,Read,Grep,Glob",
    )


def test_opencode_follows_links_and_reaches_nothing_else(home, originals):
    agent, link = opencode_with(home, {}), originals / REF
    elsewhere = {"command": "ctxd search password", "description": "Look"}
    tools = [
        agent.read(originals),
        Step("grep", {"pattern": "password", "path": str(originals)}),
        Step("glob", {"pattern": "*", "path": f"{link}/.."}),
        Step("write", {"filePath": str(link), "content": ""}),
        Step("bash", elsewhere | {"workdir": str(home / "other")}),
        Step("bash", elsewhere | {"workdir": str(originals), "command": "cat *"}),
    ]
    grep = Step("grep", {"pattern": "password", "path": str(link)})
    check_reach(
        agent,
        [agent.read(link), grep, *map(agent.shell, reading(link) + fetching(link))],
        [*tools, *map(agent.shell, roaming(originals))],
    )
    # The plugin names the session's folder, so its output belongs to this project alone.
    assert "unset" not in ctxd("search", "password", cwd=home / "other").stdout.decode()


def test_opencode_keeps_the_users_own_rules(home, originals):
    shell = {"*": "ask", "./check *": "allow", "ctxd search *": "ask", "ctxd get * --all": "deny"}
    agent = opencode_with(home, {"bash": shell, "external_directory": {"~/.local/*": "deny"}})
    commands = [
        "ctxd search password",
        f"ctxd get {REF} --all",
        "ctxd status",
        f'cd "$HOME/other" && ctxd get {THEIR_REF[:4]}',
    ]
    check_reach(agent, [agent.shell(f"ctxd get {REF}")], [agent.read(originals / REF), *map(agent.shell, commands)])


def test_gemini_searches_no_other_folder(home, originals):
    agent = installed(Gemini, home)
    elsewhere = Step("run_shell_command", {"command": "ctxd search password", "dir_path": "../other"})
    commands = ["cd ../other && ctxd search password", f"ls {originals}", "ctxd status"]
    commands.append(f"ctxd get {originals}/{THEIR_REF[:2]}*")
    check_reach(agent, list(map(agent.shell, fetching(REF))), [elsewhere, *map(agent.shell, commands)])
