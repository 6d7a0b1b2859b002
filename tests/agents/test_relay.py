"""relay.js, which the opencode and pi plugins share, under Node against listeners that misbehave."""

import json
import socket
import subprocess
import threading
import time

import pytest

from ctxd.client.wire import OLDER_DAEMON
from ctxd.install.target import Target
from tests.harness import CTXD

pytestmark = pytest.mark.agent

REPLY = b'{"type":"ctxd.hook.reply","protocol":1,"reply":{"notice":"\xc3\xa9"}}\n'
ASK_TWICE = """
const complaints = []
const replies = [await ask({}, (text) => complaints.push(text)), await ask({}, (text) => complaints.push(text))]
await null
console.log(JSON.stringify({ replies, complaints }))
"""


def ask_twice(home, pieces, pause_s=0):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home / "socket"))
        listener.listen()

        def serve():
            for _ in range(2):
                with listener.accept()[0] as conn:
                    conn.recv(4096)
                    for piece in pieces:
                        conn.sendall(piece)
                        time.sleep(pause_s)

        if pieces is not None:
            threading.Thread(target=serve, daemon=True).start()
        script = Target(CTXD, {}, str(home / "socket"), str(home)).script("pi", "relay.js") + ASK_TWICE
        done = subprocess.run(["node", "--input-type=module"], input=script, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("pieces", [None, [], [b"nonsense\n"], [b"null\n"], [b'{"type":"ctxd.error"}\n'], [REPLY[:-9]]])
def test_silence_and_nonsense_ask_nothing_of_the_agent_and_are_told_once(home, pieces):
    outcome = ask_twice(home, pieces)
    assert outcome["replies"] == [{}, {}]
    assert len(outcome["complaints"]) == 1 and "ctxd doctor" in outcome["complaints"][0]


def test_the_reply_of_a_daemon_that_states_no_protocol_is_not_used(home):
    outcome = ask_twice(home, [REPLY.replace(b'"protocol":1,', b"")])
    assert outcome["replies"] == [{}, {}]
    assert [OLDER_DAEMON in complaint for complaint in outcome["complaints"]] == [True]


def test_a_busy_daemon_is_waited_for_and_its_reply_may_be_split_anywhere(home):
    pieces = [b'{"type":"ctxd.busy"}\n'] * 8 + [REPLY[:-5], REPLY[-5:]]
    assert ask_twice(home, pieces, 0.3) == {"replies": [{"notice": "é"}] * 2, "complaints": []}
