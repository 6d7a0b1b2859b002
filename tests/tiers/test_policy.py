import os

import pytest

from ctxd.config_sources import Sources
from ctxd.events import ToolResult
from ctxd.tiers.policy import decide
from tests.samples import log_of
from tests.tiers.summaries.reading import summary_of

RULES = b"""
[tools."*"]
l0_bytes = 2000
[tools.GLOB]
tier = "l0"
[tools.playwright]
tier = "L2"
[tools.mcp__wiki]
tier = "L0"
[tools.click]
tier = "L0"
[tools."web*"]
tier = "L2"
[tools."web_search*"]
enabled = false
[tools.read]
tier = "L1"
[commands."terraform plan*"]
tier = "L0"
"""


def tier(size, config=b"", text="x", **call):
    return decide(ToolResult(text=text, **call), size, Sources().build(config)).tier


@pytest.mark.parametrize(("size", "expected"), [(1023, "L0"), (1024, "L1"), (10239, "L1"), (10240, "L2")])
def test_the_size_gives_the_tier(size, expected):
    assert tier(size) == expected


@pytest.mark.parametrize("tool", ["Read", "Agent", "skill", "AskUserQuestion"])
def test_a_read_or_a_message_is_whole_up_to_its_limit(tool):
    assert [tier(size, tool=tool) for size in (102400, 102401)] == ["L0", "L2"]


@pytest.mark.parametrize(
    ("call", "size", "expected"),
    [
        ({"tool": "bash"}, 1500, "L0"),
        ({"tool": "Glob"}, 10**6, "L0"),
        ({"tool": "mcp__playwright__snapshot"}, 900, "L2"),
        ({"tool": "playwright_browser_snapshot"}, 900, "L2"),
        ({"tool": "mcp__playwright__click"}, 9000, "L0"),
        ({"tool": "webfetch"}, 900, "L2"),
        ({"tool": "web_search_exa"}, 9000, "L0"),
        ({"tool": "Read"}, 9000, "L1"),
        ({"tool": "bash", "command": "cd infra && TF_LOG=1 Terraform plan -out x"}, 9000, "L0"),
        ({"tool": "bash", "command": "sudo -u ops timeout 5m terraform plan"}, 9000, "L0"),
        ({"tool": "bash", "command": "echo terraform plan"}, 9000, "L1"),
        ({"tool": "bash", "command": "terraform apply"}, 9000, "L1"),
        ({"tool": "mcp__jira__task"}, 9000, "L1"),
        ({"tool": "mcp__wiki__page"}, 9000, "L0"),
        ({"tool": "mcp_workspace_read"}, 9000, "L0"),
        ({"tool": "mcp__github__issue_read"}, 9000, "L1"),
        ({"tool": "fs_read"}, 9000, "L0"),
        ({"tool": "search_replace"}, 9000, "L0"),
        ({"tool": "webfetch", "command": "ctxd get abc123"}, 10**6, "L0"),
    ],
)
def test_the_most_specific_rule_wins(call, size, expected):
    assert tier(size, RULES, **call) == expected


def test_a_rule_can_turn_tiering_on_for_one_tool_but_not_against_the_environment(monkeypatch):
    config = b"[tiers]\nenabled = false\n[tools.bash]\nenabled = true"
    assert [tier(5000, config, tool=tool) for tool in ("bash", "grep")] == ["L1", "L0"]
    monkeypatch.setenv("CONTEXT_MODE_DISABLED", "0")
    assert tier(5000, config, tool="bash") == "L0"


def test_a_summary_passes_even_a_rule_but_does_not_shield_the_text_around_it():
    summary = summary_of(log_of())
    assert tier(5000, RULES, f"Exit code 1\n{summary}\n", tool="webfetch") == "L0"
    assert tier(30000, RULES, f"{summary}\n{log_of()}", tool="webfetch") == "L2"


@pytest.mark.parametrize(
    ("glob", "command", "matches"),
    [
        ("git log", "git --no-pager log --oneline", True),
        ("git log*", "cd a && /usr/bin/git -C repo -c color.ui=never log -3 | cat", True),
        ("kubectl get pods", "kubectl -n shop get pods -o wide", True),
        ("git log", "git commit -m log", False),
        ("git log", "git logs", False),
    ],
)
def test_a_rule_looks_past_a_commands_options(glob, command, matches):
    assert (tier(5000, f'[commands."{glob}"]\ntier = "L0"'.encode(), command=command) == "L0") is matches


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("CONTEXT_MODE_DISABLED=1 pytest", "L0"),
        ("cd a && env CI=1 CONTEXT_MODE_DISABLED=1 pytest", "L0"),
        ("export CONTEXT_MODE_DISABLED=1; pytest", "L0"),
        ("CONTEXT_MODE_DISABLED= pytest", "L2"),
        ("echo CONTEXT_MODE_DISABLED=1 && pytest", "L2"),
    ],
)
def test_the_variable_before_a_command_beats_every_rule(command, expected):
    assert tier(50_000, b'[commands."*"]\ntier = "L2"', command=command) == expected


@pytest.mark.parametrize(
    ("folder", "tool", "expected"),
    [("src/shop", "a", "L0"), ("src/shop-web/api/", "a", "L0"), ("src/blog", "a", "L1"), ("src/shop", "b", "L2")],
)
def test_a_projects_rule_covers_its_folders_and_yields_to_a_tools(folder, tool, expected):
    config = b'[projects."~/src/shop*"]\ntier = "L0"\n[tools.b]\ntier = "L2"'
    assert tier(5000, config, tool=tool, cwd=os.path.expanduser(f"~/{folder}")) == expected


def test_a_projects_setting_holds_where_a_tools_rule_is_silent():
    config = Sources().build(b'[projects."/work"]\nlossless = true\n[tools.bash]\nl0_bytes = 2000')
    assert decide(ToolResult(text="x", tool="bash", cwd="/work/a"), 50_000, config).lossless
