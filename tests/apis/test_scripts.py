"""Calls in Codex's code mode."""

import json

import pytest

from ctxd.apis import RESPONSES
from tests.harness import jsonl
from tests.report.sessions import source, stories


@pytest.mark.parametrize(
    ("script", "tool", "command", "path"),
    [
        ('text((await tools.exec_command({cmd: "cat \\"a b.py\\""})).output)', "exec", 'cat "a b.py"', None),
        (
            """tools.exec_command({"cmd":'ls', workdir: "/a b"}); tools.exec_command({cmd: `cat ${f}`})""",
            "exec",
            "ls\ncat ${f}",
            None,
        ),
        (
            'for (const cmd of ["git diff", "cat a.py"]) await tools.exec_command({cmd})',
            "exec",
            "git diff\ncat a.py",
            None,
        ),
        ('text(await tools.mcp__fs__read_file({path: "a.py"}))', "mcp__fs__read_file", None, None),
        ('tools.apply_patch("*** Begin Patch\\n*** Update File: a.py\\n")', "apply_patch", None, "a.py"),
        ('text("cat is a word")', "exec", None, None),
    ],
)
def test_a_script_shows_its_commands_or_its_one_tool(script, tool, command, path):
    [part] = RESPONSES.read({"type": "custom_tool_call", "call_id": "1", "name": "exec", "input": script}).parts
    assert (part.call.tool, part.call.command, part.call.path) == (tool, command, path)
    assert part.call.input == {"input": script}


CODE = "".join(source(f"part{number}") for number in range(3))


def rollout(command):
    script = f"text((await tools.exec_command({{cmd: {json.dumps(command)}}})).output)"
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Tidy up"}]},
        {"type": "custom_tool_call", "call_id": "1", "name": "exec", "input": script},
        {"type": "custom_tool_call_output", "call_id": "1", "output": CODE},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
    ]
    return [{"type": "response_item", "payload": item} for item in items]


@pytest.mark.parametrize(("command", "is_read"), [("cat app.py", True), ("make", False)])
def test_a_scripts_read_stays_whole_in_a_stream_and_in_a_replay(daemon, home, command, is_read):
    rows = rollout(command)
    for frames in (rows, [{"input": [row["payload"] for row in rows]}]):
        assert (daemon.exchange(jsonl(*frames)) == jsonl(*frames)) is is_read
    (home / "rollout.jsonl").write_bytes(jsonl(*rows))
    [story] = stories("replay", home / "rollout.jsonl")
    assert [each["form"] == "whole" for each in story["outputs"]] == [is_read]
