"""Made-up transcripts, as Claude Code would save them."""

import json
import tempfile
from contextlib import redirect_stdout

from ctxd.cli.dispatch import dispatch
from tests.harness import jsonl
from tests.samples import log_of


def call(command, output, tool="Bash", **arguments):
    return tool, {"command": command, **arguments} if command else arguments, output


def transcript(*steps, session="s1", tokens=lambda size: 3000 + size // 4):
    """A step is a call, or the model's words. `tokens` gives each call's usage from the bytes so far."""
    rows, size = [{"type": "user", "message": {"role": "user", "content": "Make the build pass."}}], 0
    for number, step in enumerate(steps):
        message = {"id": f"m{number}", "model": "claude-sonnet-4-5", "usage": {"input_tokens": tokens(size)}}
        if isinstance(step, str):
            rows.append({"type": "assistant", "message": message | {"content": [{"type": "text", "text": step}]}})
            continue
        tool, arguments, output = step
        use = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output}
        rows.append({"type": "assistant", "message": message | {"content": [use]}})
        rows.append({"type": "user", "message": {"role": "user", "content": [result]}})
        size += len(output) + 200
    return jsonl(*(row | {"sessionId": session} for row in rows))


def source(name, functions=60):
    return "".join(f"def {name}_{n}(value):\n    return value * {n} + offset_of_{name}\n\n" for n in range(functions))


def printed(*args):
    """What a command prints. It runs in this process, which is much quicker."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output, redirect_stdout(output):
        assert dispatch(list(map(str, args))) == 0
        output.seek(0)
        return output.read()


def stories(*args):
    return json.loads(printed(*args, "--json"))["sessions"]


def write_check(agent):
    """A script for a real agent to run, which prints a long log."""
    (agent.project / "check").write_text(f"#!/bin/sh\ncat <<END\n{log_of(300)}END\n")
    (agent.project / "check").chmod(0o755)
