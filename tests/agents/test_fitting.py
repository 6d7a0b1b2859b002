"""fitting.js under Node, with a stand-in for the daemon and one for the provider."""

import json
import subprocess

import pytest

from ctxd.install.target import Target
from tests.harness import CTXD

pytestmark = pytest.mark.agent

MARK = {"cache_control": {"type": "ephemeral"}}
STUB = {"role": "user", "content": [{"type": "text", "text": "stub"}]}
TALK = [{"role": role, "content": str(at)} for at, role in enumerate(["user", "assistant"] * 3)]
CUT = {"cuts": True, "messages": [json.dumps(STUB), 3, 4]}
# Sends `body`. The daemon gives `replies` and the provider `responses`, each in turn.
ONE_CALL = """
const [told, sent] = [[], []]
const call = ModelCall.of("s", body, async (fields) => told.push(fields) && (replies.shift() ?? {}))
const provider = async (url, init) => sent.push(JSON.parse(init.body)) && new Response(...responses.shift())
const response = await call.send(provider, "url", { body: JSON.stringify(await call.fitted()) })
console.log(JSON.stringify({ sent, errors: told.flatMap(({ error }) => error ?? []), text: await response.text() }))
"""


def one_call(home, body, replies, responses=(["fine"],)):
    values = {"body": body, "replies": replies, "responses": responses}
    script = Target(CTXD, {}, str(home / "socket"), str(home)).script("pi", "relay.js", "fitting.js")
    script += "".join(f"const {name} = {json.dumps(value)}\n" for name, value in values.items()) + ONE_CALL
    done = subprocess.run(["node", "--input-type=module"], input=script, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def stream(*events):
    return "".join(f"event: {event['type']}\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)


def test_with_no_daemon_the_last_cut_is_repeated_where_it_still_fits(home):
    marked = {"role": "user", "content": [STUB["content"][0] | MARK]}
    one_call(home, {"messages": TALK[:5]}, [CUT | {"messages": [json.dumps(marked), 3, 4]}])
    forked = [TALK[0], TALK[1] | {"content": "another"}, *TALK[2:]]

    assert one_call(home, {"messages": TALK}, [])["sent"] == [{"messages": [STUB, *TALK[3:]]}]
    assert one_call(home, {"messages": forked}, [])["sent"] == [{"messages": forked}]
    assert one_call(home, {"messages": TALK}, [{"cuts": False}])["sent"] == [{"messages": TALK}]
    (file,) = (home / "edits").iterdir()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    file.write_text("{damaged")
    assert one_call(home, {"messages": TALK}, [])["sent"] == [{"messages": TALK}]


@pytest.mark.parametrize(
    "failure",
    [
        {"type": "error", "error": {"code": "context_length_exceeded"}},
        {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}},
    ],
)
def test_an_overflow_at_the_start_of_a_stream_is_retried(home, failure):
    answer = stream({"type": "response.created"}, {"type": "response.output_item.added"}, {"type": "error"})
    responses = [[stream({"type": "response.created"}, failure)], [answer]]
    call = one_call(home, {"input": TALK[:5]}, [{"cuts": True}, {"retry": True}, CUT], responses)

    assert call["sent"][1] == {"input": [STUB, *TALK[3:5]]} and call["text"] == answer
    assert ["context_length_exceeded" in error for error in call["errors"]] == [True]


@pytest.mark.parametrize(
    ("replies", "requests"),
    [([{"retry": False}], 1), ([], 1), ([{"retry": True}, {"cuts": True}], 1), ([{"retry": True}, CUT], 2)],
    ids=["no overflow", "daemon gone", "nothing to cut", "refused twice"],
)
def test_a_refusal_that_no_cut_mends_reaches_the_agent_whole(home, replies, requests):
    call = one_call(home, {"messages": TALK[:5]}, [{"cuts": True}, *replies], [["refused", {"status": 400}]] * 2)
    assert (len(call["sent"]), call["text"]) == (requests, "refused")
