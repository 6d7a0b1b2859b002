"""fitting.js under Node, with a stand-in for the daemon and one for the provider."""

import json
import os
import subprocess
import time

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
    return in_node(home, ONE_CALL, body=body, replies=replies, responses=responses)


def in_node(home, program, **values):
    script = Target(CTXD, {}, str(home / "socket"), str(home)).script("pi", "relay.js", "fitting.js", "notes.js")
    script += "".join(f"const {name} = {json.dumps(value)}\n" for name, value in values.items()) + program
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


def test_a_running_plugin_does_not_write_back_what_was_forgotten(home):
    program = """
    const { execFileSync } = await import("node:child_process")
    Edits.of("s").errors.first = "the key made-up-key was refused"
    Edits.of("s").save()
    execFileSync(forget[0], forget.slice(1), { input: "made-up-key" })
    Edits.of("s").errors.second = "later"
    Edits.of("s").save()
    console.log(readFileSync(`${CTXD.edits}/${readdirSync(CTXD.edits)[0]}`, "utf8"))
    """
    (home / "originals").mkdir()
    saved = in_node(home, program, forget=[CTXD, "forget", "--text", "--yes", "--store", str(home)])
    assert saved["errors"] == {"first": "the key [forgotten] was refused", "second": "later"}


def test_edits_are_kept_for_90_days_from_their_last_use(home):
    def is_kept_after(days, program):
        (file,) = (home / "edits").iterdir()
        os.utime(file, (time.time(), file.stat().st_mtime - days * 86400))
        return in_node(home, f"Edits.sweep(); {program}; console.log(readdirSync(CTXD.edits).length)")

    one_call(home, {"messages": TALK[:5]}, [CUT])
    assert [is_kept_after(89, "Edits.of('s')"), is_kept_after(89, ""), is_kept_after(2, "")] == [1, 1, 0]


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


def test_a_request_is_retried_for_as_long_as_the_daemon_asks_and_cuts_deeper(home):
    deeper = CUT | {"messages": [json.dumps(STUB), 4]}
    replies = [{"cuts": True}, {"retry": True}, CUT, {"retry": True}, deeper]
    call = one_call(home, {"messages": TALK[:5]}, replies, [*[["refused", {"status": 400}]] * 2, ["fine"]])
    assert ([len(each["messages"]) for each in call["sent"]], call["text"]) == ([5, 3, 2], "fine")


def test_a_retry_does_not_bring_back_what_another_plugin_hid(home):
    program = ONE_CALL.replace("await call.fitted())", 'await call.fitted()).replace("4", "hidden")')
    replies, responses = [{"cuts": True}, {"retry": True}, CUT], [["refused", {"status": 400}], ["fine"]]
    call = in_node(home, program, body={"messages": TALK[:5]}, replies=replies, responses=responses)
    assert ([each["messages"][-1]["content"] for each in call["sent"]], call["text"]) == (["hidden"], "refused")


# Sends `body`, ends that request, and asks for notes. The provider answers the second request with `answer`.
WITH_NOTES = """
const [told, sent, main] = [[], [], new AbortController()]
const call = ModelCall.of("s", body, async (fields) => told.push(fields) && replies.shift())
const provider = async (url, { body, headers, signal }) => {
  sent.push({ body: JSON.parse(body), headers: Object.fromEntries(new Headers(headers)), aborted: signal.aborted })
  return sent.length === 1 ? new Response("fine") : eval(answer)
}
const headers = { authorization: "dummy", "X-Initiator": "user", "content-length": "1" }
await call.send(provider, "url", { body: JSON.stringify(await call.fitted()), headers, signal: main.signal })
main.abort()
await askForNotes(call)
console.log(JSON.stringify({ asking: sent[1], told: told.slice(1) }))
"""
ENDLESS = "new Response(new ReadableStream({ pull: (stream) => stream.enqueue(new Uint8Array(2 ** 20)) }))"


@pytest.mark.parametrize(
    ("answer", "report"),
    [
        ("new Response('é')", {"reply": "é"}),
        ("Promise.reject(new Error('words of the provider'))", {"failure": "the request failed"}),
        (ENDLESS, {"failure": "the answer was too large"}),
    ],
    ids=["answered", "unreachable", "endless"],
)
def test_a_request_for_notes_extends_the_fitted_one_and_is_not_marked_as_the_users(home, answer, report):
    body, question = {"project": "p", "request": {"contents": TALK[:5]}}, {"id": "q", "message": {"role": "user"}}
    done = in_node(home, WITH_NOTES, body=body, replies=[CUT | {"notes": True}, question, {}], answer=answer)

    assert done["asking"] == {
        "body": {"project": "p", "request": {"contents": [STUB, *TALK[3:5], question["message"]]}},
        "headers": {"authorization": "dummy", "x-initiator": "agent"},
        "aborted": False,
    }
    assert json.loads(done["told"][0]["wantsQuestion"]) == body and done["told"][1] == {"answers": "q"} | report


def test_a_daemon_that_is_silent_or_gone_in_the_background_is_still_asked_by_the_main_loop(home):
    program = """
    const { createServer } = await import("node:net")
    const call = { body: {}, tell: (fields, via) => via(fields) }
    const reply = JSON.stringify({ type: "ctxd.hook.reply", protocol: 1, reply: { cuts: true } })
    const hangsUp = (socket) => socket.destroy()
    const manners = [hangsUp, (socket) => socket.resume(), (socket) => socket.resume().write(`${reply}\\n`)]
    const daemon = createServer((socket) => manners.shift()(socket)).listen(CTXD.socket)
    await askForNotes(call)
    await askForNotes(call)
    console.log(JSON.stringify(await ask({}, console.log)))
    daemon.close()
    """
    assert in_node(home, program) == {"cuts": True}
