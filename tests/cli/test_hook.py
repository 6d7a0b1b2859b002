import contextlib
import json
import os
import socket
import subprocess
import sys
import threading

import pytest

from tests.harness import CTXD, FIXTURES, ctxd

PAYLOAD = (FIXTURES / "hooks" / "claude-PostToolUse-bash.json").read_bytes()


def assert_passes_unchanged(done, cause):
    assert (done.returncode, done.stdout) == (0, b"")
    assert cause in done.stderr.decode() and done.stderr.count(b"\n") == 1


@pytest.mark.parametrize("payload", [PAYLOAD, b"\xef\xbb\xbf" + PAYLOAD.replace(b"\n", b"\r\n")], ids=["plain", "bom"])
def test_the_reply_is_one_json_object(daemon, payload):
    done = ctxd("hook", "claude", input=payload)
    assert "/originals/" in json.loads(done.stdout)["hookSpecificOutput"]["updatedToolOutput"]["stdout"]
    assert (done.returncode, done.stderr) == (0, b"")


def test_half_a_character_as_javascript_cuts_it_is_no_obstacle(daemon):
    assert b"/originals/" in ctxd("hook", "claude", input=PAYLOAD.replace(b"line 00002", b"\\ud83d")).stdout


def test_context_mode_disabled_in_the_hooks_environment_leaves_the_output_whole(daemon):
    done = ctxd("hook", "claude", input=PAYLOAD, env=os.environ | {"CONTEXT_MODE_DISABLED": "1"})
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_codex_is_given_the_complaint_to_show_at_each_prompt():
    done = ctxd("hook", "codex", input=b'{"hook_event_name": "UserPromptSubmit", "session_id": "s"}')
    assert json.loads(done.stdout) == {"systemMessage": done.stderr.decode().strip()}
    assert_passes_unchanged(ctxd("hook", "codex", input=PAYLOAD), "no daemon answers")


def test_location_flags_lead_to_the_daemon(start_daemon):
    daemon = start_daemon(name="elsewhere")
    assert ctxd("hook", "claude", *daemon.flags, input=PAYLOAD).stdout
    assert ctxd("hook", f"--socket={daemon.socket}", "Claude", input=PAYLOAD).stdout
    assert_passes_unchanged(ctxd("hook", "claude", input=PAYLOAD), "no daemon answers")


def test_bad_arguments_and_payloads_exit_0_and_name_the_cause(daemon):
    for args, payload, cause in (
        ([], PAYLOAD, "expected `ctxd hook AGENT`"),
        (["claude", "--what"], PAYLOAD, "expected `ctxd hook AGENT`"),
        (["cursor"], PAYLOAD, "no hooks for 'cursor'"),
        (["claude"], b"", "not JSON"),
        (["claude"], b"\xff\xfe\xfd", "not JSON"),
        (["claude"], b"[]", "payload"),
        (["claude"], b"[" * 100_000, "recursion"),
    ):
        assert_passes_unchanged(ctxd("hook", *args, input=payload), cause)


@pytest.mark.parametrize("answer", [None, b"", b"nonsense\n", b"[1]\n", b'{"decision": "block"}\n'])
def test_a_listener_that_hangs_or_talks_nonsense_changes_nothing(home, answer):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home / "socket"))
        listener.listen()

        def serve():
            with listener.accept()[0] as conn, contextlib.suppress(OSError):
                conn.makefile("rb").read()  # or closing would reset the connection
                conn.sendall(answer)

        if answer is not None:
            threading.Thread(target=serve, daemon=True).start()
        assert_passes_unchanged(ctxd("hook", "claude", "--socket", home / "socket", input=PAYLOAD), "did not answer")


def test_a_reader_that_has_gone_does_not_change_the_exit_code(daemon):
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([CTXD, "hook", "claude"], input=PAYLOAD, stdout=writer, stderr=writer).returncode == 0
    os.close(writer)


def test_it_does_nothing_under_a_delegate(daemon):
    done = ctxd("hook", "claude", input=PAYLOAD, env=os.environ | {"CTXD_IN_DELEGATE": "1"})
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_it_imports_only_a_little_of_the_standard_library(daemon):
    code = "import sys; a = set(sys.modules); from ctxd.cli import main; main(); print(*set(sys.modules) - a)"
    done = subprocess.run([sys.executable, "-c", code, "hook", "claude"], input=PAYLOAD, capture_output=True)
    reply, modules = done.stdout.decode().splitlines()
    packages = {module.partition(".")[0] for module in modules.split()}
    assert json.loads(reply)
    assert packages - sys.stdlib_module_names == {"ctxd"}
    assert not packages & {"typing", "argparse", "pathlib", "asyncio", "tomllib"}
