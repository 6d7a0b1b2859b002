import json
import os
import pty
import shutil
import subprocess

import pytest

from ctxd.refs import ref_of
from tests.harness import CTXD, FIXTURES, ctxd
from tests.store.samples import contents, link, log, stored

KEY = "sk-made-up-7f3a9c1e55d04b28"
LEAK = log("deploy") + f"error: the key {KEY} was refused\n"


def holders(folder, text):
    return [path.name for path, data in contents(folder).items() if text.lower().encode() in data.lower()]


def forget_text(text=KEY, *flags):
    done = ctxd("forget", "--text", "--yes", *flags, input=text if isinstance(text, bytes) else text.encode())
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def long_request(words):
    messages = [{"role": "user", "content": "Port the billing module."}]
    for n in range(60):
        call = {"type": "tool_use", "id": f"t{n}", "name": "Read", "input": {"file_path": f"/src/{n}.py"}}
        source = "".join(f"def rule_{n}_{k}(order): return order.total > {k}\n" for k in range(25))
        said = [{"type": "text", "text": words}] if n == 2 else []
        result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": source}
        messages += {"role": "assistant", "content": [call]}, {"role": "user", "content": [result, *said]}
    return {"model": "m", "max_tokens": 100, "messages": messages}


def work(daemon, session, words):
    """A session with a prompt, a summary, a cut with a brief, a plugin's edits and a fetch."""
    with daemon.connect(session=session, window=6000, history=True) as agent:
        agent.send(type="prompt", content=f"Use {words}.")
        summary = agent.tier(log(session) + f"error: {words} was refused\n", id="1", command=f"deploy {words}")
        sent, signals = agent.send(**long_request(f"Always send {words}."))
    assert [each["signal"] for each in signals] == ["cut"] and words in json.dumps(sent)
    (daemon.store / "edits").mkdir(exist_ok=True)
    (daemon.store / "edits" / ref_of(session.encode())).write_text(json.dumps({"errors": {"1": summary}}))
    assert ctxd("search", words).returncode == ctxd("handoff", session).returncode == 0
    return link(summary), sent


@pytest.mark.parametrize("is_running", [True, False])
def test_a_text_leaves_every_file_and_all_else_stays(daemon, is_running):
    leak, _ = work(daemon, "leaky", KEY)
    other, sent = work(daemon, "other", "hunter2pass")
    for folder in ("running", "damaged", "incoming"):
        (daemon.store / folder).mkdir(exist_ok=True)
        (daemon.store / folder / ("a" * 20)).write_text(LEAK)
    shutil.copy(daemon.store / "index.db-wal", daemon.store / "index.db.damaged")
    if not is_running:
        daemon.kill()

    assert "forgot the text" in forget_text(f"{KEY}\n")
    assert holders(daemon.store, KEY[-16:]) == []
    if not is_running:
        daemon.start()
    with daemon.connect(session="leaky") as agent:
        agent.usage(100)  # has the session saved again
    brief = ctxd("handoff", "leaky").stdout.decode()
    assert "Use [forgotten]." in brief and link(brief).exists()
    assert holders(daemon.store, KEY[-16:]) == []

    refusal = ctxd("get", leak)
    assert refusal.returncode == 1 and b"removed with `ctxd forget`" in refusal.stderr
    rest = ctxd("get", refusal.stderr.split()[-1].decode()).stdout.decode()
    assert rest == log("leaky") + "error: [forgotten] was refused\n"
    assert b"was refused" in ctxd("search", "--session", "leaky", "refused").stdout
    with daemon.connect(session="other", window=6000, history=True) as agent:
        assert agent.send(**long_request("Always send hunter2pass.")) == (sent, [])
    assert other.exists() and ctxd("fsck").returncode == 0
    assert "nowhere" in forget_text()


def test_a_forgotten_original_is_not_restored_when_its_history_comes_again(daemon):
    with daemon.connect(session="s") as agent:
        first = agent.tier(LEAK, id="1")
        forget_text()
        assert agent.tier(LEAK, id="1") == first.replace(KEY, "[forgotten]")
    assert holders(daemon.store, KEY) == []


def test_a_session_leaves_every_file_but_what_another_links_to(daemon):
    work(daemon, "wombat", "hunter2pass")
    other, sent = work(daemon, "other", "nothing")
    for session in ("wombat", "other"):
        with daemon.connect(session=session) as agent:
            shared = link(agent.tier(log("shared"), agent="helper"))

    assert ctxd("forget", "--session", "wombat", "--yes").returncode == 0
    assert holders(daemon.store, "hunter2pass") == holders(daemon.store, "wombat") == []
    assert {each["session"] for each in json.loads(ctxd("status", "--json").stdout)["sessions"]} == {"other"}
    assert ctxd("handoff", "wombat").returncode == 1
    assert other.exists() and shared.exists() and ctxd("fsck").returncode == 0
    with daemon.connect(session="other", window=6000, history=True) as agent:
        assert agent.send(**long_request("Always send nothing.")) == (sent, [])


@pytest.mark.parametrize(("fixture", "session"), [("store-v1", "s1"), ("store-v2", "s2")])
def test_a_session_of_an_earlier_format_leaves_too(home, fixture, session):
    store = shutil.copytree(FIXTURES / fixture, home / "store")
    assert holders(store, "failed to link")
    assert ctxd("forget", "--session", session, "--yes", "--store", store).returncode == 0
    assert holders(store, "failed to link") == []


@pytest.mark.parametrize("saved", [f"\ufeff{KEY}\r\n".encode(), f" {KEY}\n".encode("utf-16")])
def test_the_text_may_be_saved_by_any_editor(home, saved):
    stored(LEAK.encode())
    forget_text(saved)
    assert holders(home, KEY) == []


def test_with_nobody_to_ask_or_bad_input_nothing_goes(daemon):
    with daemon.connect(session="fix-tests") as agent:
        original = link(agent.tier(LEAK))
        agent.usage(100)
    for arguments, given, cause in [
        (["--text"], KEY.encode(), "give --yes"),
        (["--session", "fix-tests"], b"", "give --yes"),
        (["--session", "fix-tests"], b"n\n", "nothing was forgotten"),
        (["--session", "fix", "--yes"], b"", "such as fix-tests"),
        (["--text", "--yes"], b"\n", "from 6 characters"),
        (["--text", "--yes"], b"\xffsecret", "UTF-8"),
    ]:
        done = ctxd("forget", *arguments, input=given, start_new_session=True)
        assert done.returncode == 1 and cause in done.stderr.decode()
    assert original.exists()


def test_it_asks_at_the_terminal_while_the_text_comes_from_a_file(home):
    stored(LEAK.encode())
    (home / "key").write_text(KEY)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    command = ["setsid", "--wait", "--ctty", "sh", "-c", '"$0" forget --text < "$1"', CTXD, home / "key"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, timeout=60)
    os.close(keyboard), os.close(terminal)
    assert b"[y/N]" in done.stderr and holders(home / ".local", KEY) == []


def test_a_forgotten_original_is_not_fetched_from_the_remote_again(start_daemon, home):
    (home / "bucket").mkdir()
    daemon = start_daemon(f'[store]\nremote = "file://{home}/bucket"')
    with daemon.connect() as agent:
        ref = link(agent.tier(LEAK)).name
    assert ctxd("sync").returncode == 0
    assert forget_text().endswith(f"that store's own tools:\n{ref}\n")
    assert ctxd("get", ref).returncode == 1 and holders(daemon.store, KEY) == []


def test_a_session_takes_with_it_what_ctxd_run_shortened_for_it(daemon):
    summary = ctxd("run", "--", "cat", input=LEAK.encode()).stdout.decode()
    with daemon.connect(session="s") as agent:
        agent.tier(summary, command="ctxd run -- make")
    assert ctxd("forget", "--session", "s", "--yes").returncode == 0
    assert holders(daemon.store, KEY) == []


def test_a_word_that_names_a_field_of_the_store_spoils_no_record(daemon):
    with daemon.connect(session="s") as agent:
        agent.send(type="prompt", content="Mend the session cookie.")
    forget_text("session")
    assert b"Mend the [forgotten] cookie." in ctxd("handoff", "s").stdout
