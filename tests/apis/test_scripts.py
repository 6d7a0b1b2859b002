"""Calls in Codex's code mode."""

import pytest

from ctxd.apis import RESPONSES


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
