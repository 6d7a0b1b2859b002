"""A model that copies one of ctxd's marks is told so at once, and no other model is."""

import json
import time

import pytest

from ctxd.client import wire
from ctxd.cuts import imitation
from ctxd.formats.calls import tool_call
from tests.cuts.loop import Loop, source
from tests.harness import jsonl
from tests.samples import log_of

REF = "3fa9c2e07b1d44a8c6f1"
STUB = f"[ctxd: 135 lines that you sent are set aside: ctxd get {REF}]"
TOLD = "holds the marker and not the text"


def write(content, path="cart.py"):
    return "Write", {"file_path": path, "content": content}


def run(command):
    return "Bash", {"command": command}


def patch(*lines):
    return "\n".join(("*** Begin Patch", "*** Update File: a.py", "@@", *lines, "*** End Patch"))


def blocks(old, new):
    return "replace_in_file", {"path": "a.py", "diff": f"------- SEARCH\n{old}\n=======\n{new}\n+++++++ REPLACE"}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        write(f"{STUB}\n1: def total(cart)"),
        write(f"{source('a', 900)}{STUB}\n{source('b')}"),
        write("def total():\n    # [ctxd: the rest is unchanged]\n"),
        write("def total(): [ctxd: 9 lines set aside: ctxd get abc123]\n"),
        write("[ctxd: excerpt of 900 lines, 41000 bytes]\nid,total\n"),
        write("id,total\n[… lines 2-880]\n881,4\n"),
        write(f"a\n[ctxd: the original is intact at /s/ctxd/originals/{REF} - read more: ctxd get {REF} --all]\n"),
        ("Write", {"file_path": "a.py", "ctxd_removed": "made up"}),
        ("MultiEdit", {"file_path": "a.py", "edits": [{"old_string": "pass", "new_string": STUB}]}),
        ("save", {"name": "a.py", "body": STUB}),
        ("apply_patch", {"input": patch("-pass", f"+{STUB}")}),
        ("exec", {"input": f"await tools.apply_patch({json.dumps(patch(f'+{STUB}'))})"}),
        blocks("pass", STUB),
        run(f"cat > a.py <<'EOF'\nimport os\n{STUB}\nEOF"),
        run(f"echo '{STUB}' > a.py"),
        run(["bash", "-lc", f"cat > a.py <<'EOF' […]\n{STUB}"]),
    ],
)
def test_a_mark_that_stands_for_text_draws_a_warning(tool, arguments):
    assert imitation.warning(tool_call("1", tool, arguments))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        write(source("cart")),
        run(f"ctxd get {REF} > cart.py"),
        run(f"grep -rnF '{STUB}' ."),
        run(r"sed -i '/\[ctxd: .* set aside.*\]/d' cart.py"),
        ("Grep", {"pattern": STUB}),
        ("Task", {"prompt": f"Find the files that hold\n{STUB}"}),
        ("Edit", {"file_path": "a.py", "old_string": STUB, "new_string": "pass"}),
        ("edit", {"filePath": "a.md", "oldString": f"a\n{STUB}", "newString": f"b\n{STUB}"}),
        ("apply_patch", {"input": patch(f"-{STUB}", "+pass")}),
        blocks(STUB, "pass"),
        write(f'def test_it():\n    assert stub == "{STUB}"\n'),
        write(f"A stub looks like this:\n\n```text\n{STUB}\n```\n", "notes.md"),
        write(f"We use ctxd, which leaves lines such as\n\n    {STUB}\n", "notes.md"),
        write(f"Ignore `{STUB}` in logs.\n", "notes.md"),
        write("type Table = {\n  [ctxd: string]: number\n}\n", "a.ts"),
        run(f"cat > test_it.py <<'EOF'\nSTUB = '{STUB}'\nEOF"),
    ],
)
def test_a_mark_that_is_sought_removed_quoted_or_explained_draws_none(tool, arguments):
    assert imitation.warning(tool_call("1", tool, arguments)) is None


@pytest.mark.parametrize("unit", ["[ctxd: ", "[ctxd: a set aside ", "[… line 1 ", "] ", "1 ", "'[ctxd: '\n"])
def test_hostile_arguments_are_read_quickly(unit):
    began = time.process_time()
    imitation.warning(tool_call("1", *run(f"x{unit * 100_000}[ctxd: x")))
    assert time.process_time() - began < 1


def last_result(loop):
    return loop.sent["messages"][-1]["content"][0]["content"]


@pytest.mark.parametrize("output", ["File created.", "", log_of()], ids=["tiny", "empty", "shortened"])
def test_the_next_request_tells_it_and_every_later_one_repeats_that(ctxd, monkeypatch, output):
    loop = Loop(ctxd, 100_000)
    loop.step(output, "Bash", command="cat > a.py <<EOF\n[… lines 2-80]\nEOF\nmake")
    loop.ask()
    told = loop.sent["messages"]
    assert last_result(loop).count(TOLD) == 1 and len(last_result(loop)) < 9000
    assert loop.fit()["messages"] == told
    loop.step("File created.", "Write", file_path="a.py", content=source("a"))
    monkeypatch.setattr(imitation, "warning", lambda call: None)  # as a later release might judge
    ctxd.restart()
    loop.ask()
    assert loop.sent["messages"][:3] == told and last_result(loop) == "File created."


def test_a_result_that_the_model_has_seen_without_a_warning_gets_none(ctxd):
    loop = Loop(ctxd, 100_000)
    loop.step("File created.", "Write", ask=False, file_path="a.py", content=STUB)
    loop.step("Fine.", "Bash", ask=False, command="true")
    assert loop.fit() == loop.body


def test_a_copy_of_a_stubbed_call_is_told_once_and_a_kept_cut_is_no_copy(ctxd):
    loop = Loop(ctxd, 8000)
    while not loop.cuts:
        loop.step("File created.", "Write", file_path=f"m{loop.calls}.py", content=source(f"m{loop.calls}"))
        loop.ask()
    calls = [message["content"][-1]["input"] for message in loop.sent["messages"][1::2]]
    assert not any("ctxd" in call.get("content", "") for call in calls)
    loop.messages = loop.sent["messages"]
    assert loop.fit() == loop.body
    loop.step("Missing: content", "Write", **next(call for call in calls if "content" not in call))
    loop.messages = loop.fit()["messages"]
    ctxd.restart()
    loop.fit()
    assert loop.text.count("no tool takes") == last_result(loop).count("no tool takes") == 1


def test_on_a_stream_the_warning_joins_the_result_of_a_long_call(daemon):
    use = {"type": "tool_use", "id": "t1", "name": "Write", "input": write(source("a") + STUB)[1]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Done."}]}
    frames = jsonl({"type": "ctxd.hello", "session": "s"}, {"role": "assistant", "content": [use]}, result, result)
    *_, first, again = daemon.exchange(frames).splitlines()
    told = json.loads(first)["content"][0]["content"]
    assert told.startswith("Done.\n\nctxd: ") and TOLD in told and again == first


TOOL, ARGUMENTS = write(STUB)
COMMAND_HOOK = {"session_id": "s", "tool_use_id": "t1", "tool_name": TOOL, "tool_input": ARGUMENTS}
PI_EVENT = {"type": "tool_result", "toolCallId": "t1", "toolName": TOOL, "input": ARGUMENTS, "content": "Done."}
OPENCODE_CALL = {"sessionID": "s", "callID": "t1", "tool": TOOL, "args": ARGUMENTS}


@pytest.mark.parametrize(
    ("agent", "payload"),
    [
        ("claude", COMMAND_HOOK | {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "a"}}),
        ("claude", COMMAND_HOOK | {"hook_event_name": "session.append", "content": [{"text": "a"}, {"text": "b"}]}),
        ("codex", COMMAND_HOOK | {"hook_event_name": "PostToolUse", "tool_response": "Done."}),
        ("gemini", COMMAND_HOOK | {"hook_event_name": "AfterTool", "tool_response": {"llmContent": "Done."}}),
        ("opencode", {"input": OPENCODE_CALL, "output": {"output": "Done."}}),
        ("pi", {"event": PI_EVENT, "ctx": {"sessionId": "s"}}),
    ],
)
def test_each_agents_hook_tells_it_once(daemon, agent, payload):
    reply = wire.request(str(daemon.socket), {"type": "ctxd.hook", "agent": agent, "payload": payload})
    assert json.dumps(reply).count(TOLD) == 1
