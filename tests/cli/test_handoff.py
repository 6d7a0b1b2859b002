import json
import re

from tests.harness import ctxd


def prompt(session, folder, text):
    payload = {"hook_event_name": "UserPromptSubmit", "session_id": session, "cwd": str(folder), "prompt": text}
    return ctxd("hook", "codex", input=json.dumps(payload).encode()).stdout.decode()


def test_with_no_id_it_takes_this_projects_last_session_even_with_the_daemon_gone(daemon, home):
    for name in ("shop", "blog", "new"):
        (home / name).mkdir()
    prompt("1", home / "shop", "Add a cart.")
    prompt("2", home / "shop", "Mend the checkout.")
    prompt("3", home / "blog", "Write a post.")
    daemon.kill()

    brief = ctxd("handoff", cwd=home / "shop").stdout.decode()
    assert "Mend the checkout." in brief and "cart" not in brief
    nothing = ctxd("handoff", cwd=home / "new")
    assert nothing.returncode == 1 and b"no session began in this folder" in nothing.stderr


def test_the_handoff_message_names_a_command_that_prints_the_brief(daemon):
    with daemon.connect(session="s", window=100_000) as connection:
        (signal,) = connection.usage(96_000)
    assert ctxd(*re.search("`ctxd (get .*)`", signal["message"])[1].split()).stdout.decode() == signal["brief"]


def test_a_named_session_needs_no_working_folder(daemon, home):
    prompt("1", home, "Add a cart.")
    (gone := home / "gone").mkdir()
    assert b"Add a cart." in ctxd("handoff", "1", cwd=gone, preexec_fn=gone.rmdir).stdout
