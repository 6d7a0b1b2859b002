"""Gemini CLI's own clipping, and all that can refuse the `read_file` that carries a summary."""

import json
import subprocess
import sys

import pytest

from ctxd.agents.gemini import tail_calls
from tests.agents.installs import succeed
from tests.agents.model import Step
from tests.agents.profiles import Gemini, write
from tests.agents.sandbox import PROGRAMS, run_isolated
from tests.cuts.loop import source
from tests.harness import CTXD, ctxd
from tests.samples import NEEDLE, log_of


def rule(decision, tool='"read_file"', more=""):
    return f'[[rule]]\ntoolName = {tool}\ndecision = "{decision}"\npriority = 900\n{more}'


def will_run(home, files, pid=None):
    for path, content in files.items():
        write(home / path, content)
    return tail_calls.will_run(home / ".gemini/tmp/project", home / "project", pid)


@pytest.mark.parametrize(
    "files",
    [
        {".gemini/policies/a.toml": rule("deny")},
        {".gemini/policies/a.toml": rule("ask_user", '["glob", "read_file"]')},
        {".gemini/policies/a.toml": rule("deny", '"*"')},
        {".gemini/policies/a.toml": rule("deny", more='argsPattern = "tmp"')},
        {".gemini/policies/a.toml": '[[safety_checker]]\ntoolName = "*"'},
        {".gemini/policies/a.toml": "not TOML"},
        {"project/.gemini/policies/a.toml": rule("deny")},
        {".gemini/settings.json": {"policyPaths": ["../more"]}, "more/a.toml": rule("deny")},
        {".gemini/settings.json": {"adminPolicyPaths": ["$POLICIES"]}},
        {".gemini/settings.json": {"tools": {"exclude": ["ReadFileTool"]}}},
        {".gemini/settings.json": {"tools": {"confirmationRequired": ["read_file"]}}},
        {"project/.gemini/settings.json": {"tools": {"core": ["run_shell_command"]}}},
        {".gemini/settings.json": {"security": {"enableConseca": True}}},
        {".gemini/settings.json": {"hooks": {"BeforeTool": [{}]}}},
        {".gemini/settings.json": {"hooks": {"BeforeTool": [{"matcher": "write_file|read_.*"}]}}},
        {".gemini/settings.json": {"hooks": {"AfterTool": [{"matcher": "read_file"}]}}},
        {".gemini/extensions/x/gemini-extension.json": {"excludeTools": ["read_file"]}},
        {
            ".gemini/extensions/x/.gemini-extension-install.json": {"type": "link", "source": "../../../x"},
            "x/policies/a.toml": rule("deny"),
        },
    ],
    ids=str,
)
def test_no_read_is_asked_for_where_it_might_be_refused(home, files):
    (home / "project").mkdir()
    assert will_run(home, {}) and not will_run(home, files)


def test_rules_for_other_tools_are_no_obstacle(home):
    tools = {"exclude": ["write_file"], "core": ["read_file", "glob"]}
    settings = {"tools": tools, "hooks": {"BeforeTool": [{"matcher": "write_file|replace"}], "AfterTool": [{}]}}
    policy = rule("allow") + rule("deny", '"run_shell_command"') + rule("deny", '"*"', 'mcpName = "fs"')
    assert will_run(home, {".gemini/settings.json": settings, ".gemini/policies/a.toml": policy})


@pytest.mark.parametrize(
    ("argument", "variable", "runs"),
    [
        ("--yolo", "OTHER", True),
        ("--policy=p", "OTHER", False),
        ("--admin-policy", "OTHER", False),
        ("--yolo", "GEMINI_CLI_SYSTEM_SETTINGS_PATH", False),
    ],
)
def test_geminis_own_flags_and_variables_count(home, argument, variable, runs):
    command = [sys.executable, "-c", "print(flush=True); input()", argument]
    variables, pipe = {variable: str(home / "system.json")}, subprocess.PIPE
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe) as process:
        process.stdout.readline()
        answer = will_run(home, {"system.json": {"tools": {"exclude": ["read_file"]}}}, process.pid)
        process.communicate(b"\n")
    assert answer == runs


def test_a_summary_that_read_file_would_cut_or_ignore_is_not_given(home):
    assert tail_calls.shows_whole("x" * 2000) and not tail_calls.shows_whole("x" * 2001)
    write(home / ".geminiignore", "*.txt")
    assert not tail_calls.will_run(home / ".gemini/tmp/home", home, None)


class AsItComes(Gemini):
    """With its default model, and no setting but the login."""

    def configure(self):
        login = {"auth": {"selectedType": "gemini-api-key"}}
        write(self.home / ".gemini/settings.json", {"security": login, "privacy": {"usageStatisticsEnabled": False}})

    def command(self, prompt, *options):
        return ["gemini", "--yolo", *options, "-p", prompt]

    def reading(self, count):
        for number in range(count):
            write(self.project / f"m{number}.py", source(f"m{number}", 250))
        return [self.read(self.project / f"m{number}.py") for number in range(count)]

    def check(self):
        write(self.project / "check.log", log_of(400))
        return self.shell("cat check.log")


@pytest.mark.agent
def test_through_the_gateway_what_gemini_clips_has_a_link(home):
    gemini = AsItComes(home)
    program, *arguments = gemini.command("Read every module.")
    command = [CTXD, "wrap", PROGRAMS / program, *arguments]
    run = run_isolated(home, command, gemini.environment, gemini.reading(10), window=gemini.window)
    assert run.code == 0 and len(run.requests) == 11, run.output[-2000:]
    first = run.requests[-1].history[2]["parts"][0]["functionResponse"]["response"]["output"]
    assert len(first) <= 2048 and "to conserve memory" not in json.dumps(run.requests[-1].body)
    assert ctxd("get", first.split("ctxd get ")[1][:20], "--all").stdout.decode() == source("m0", 250)


@pytest.mark.agent
def test_with_the_hooks_what_gemini_clips_can_be_found_and_a_sub_agent_gets_no_refusal(home, daemon):
    gemini = AsItComes(home)
    header = "name: runner\ndescription: Runs the checks.\ntools:\n  - run_shell_command"
    write(home / ".gemini/agents/runner.md", f"---\n{header}\n---\nRun the checks.\n")
    succeed("install", "gemini")
    delegation = [Step("invoke_agent", {"agent_name": "runner", "prompt": "Check."}), gemini.check()]
    script = [*delegation, Step("complete_task", {"result": "Done."}), gemini.check(), *gemini.reading(10)]
    run = gemini.run(script, window=gemini.window)
    of_sub_agent, of_main = run.requests[2].result, run.requests[4].result
    assert log_of(400).strip() in of_sub_agent.text and not of_sub_agent.failed
    assert "[ctxd: excerpt" in of_main.text and NEEDLE in of_main.text and not of_main.failed
    assert "def m0_249(" not in run.requests[-1].text
    assert b"def m0_249(" in ctxd("search", "m0_249", cwd=gemini.project).stdout


@pytest.mark.agent
@pytest.mark.parametrize("policy", [".gemini/policies/mine.toml", "given.toml"])
def test_with_read_file_denied_the_model_gets_its_output(home, daemon, policy):
    gemini = AsItComes(home)
    write(home / policy, rule("deny"))
    succeed("install", "gemini")
    options = ["--policy", home / policy] if policy == "given.toml" else []
    result = gemini.run([gemini.check()], *options).requests[1].result
    assert log_of(400).strip() in result.text and not result.failed
