"""`ctxd mcp` at the level of bytes and processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ctxd import paths
from ctxd.mcp.stdio import MAX_LINE_BYTES
from tests.client.mocks import CAUSE, build_log, is_running
from tests.harness import CTXD, ctxd, eventually, jsonl

LOG = build_log()
OURS = ["ctxd_get", "ctxd_search"]


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def response(id=1, **result):
    return {"jsonrpc": "2.0", "id": id, "result": result}


def text_result(text):
    return response(content=[{"type": "text", "text": text}])


class Proxy:
    def __init__(self, home, *command):
        self.heard = home / "heard"
        command = command or [sys.executable, Path(__file__).with_name("echo_server.py"), self.heard]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([CTXD, "mcp", "--", *command], stdin=pipe, stdout=pipe, stderr=pipe)

    def send(self, message, *answers):
        """Sends a message, to which the server says `answers`."""
        said = "".join(answer if isinstance(answer, str) else json.dumps(answer) + "\n" for answer in answers)
        self.process.stdin.write(jsonl(message | {"say": said}))
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, message, *answers):
        self.send(message, *answers)
        return self.read()

    def call(self, text):
        return self.ask(request("tools/call", name="build"), text_result(text))["result"]["content"][0]["text"]

    def tools(self, answer):
        return [tool["name"] for tool in self.ask(request("tools/list"), answer)["result"]["tools"]]


@pytest.fixture
def start_proxy(home):
    started = []

    def start(*command):
        started.append(Proxy(home, *command))
        return started[-1]

    yield start
    for proxy in started:
        with proxy.process:
            proxy.process.kill()


def test_all_else_passes_byte_for_byte_both_ways():
    call = b'{ "jsonrpc":"2.0", "id":1, "method":"tools/call", "params":{"name":"x", "arguments":{"n":1.0e3}} }\r\n'
    odd = [b"\xff not JSON\n", b"\n", b"[1, 2]\n", b'{"id":[1],"method":{}}\n', b"[" * 100_000 + b"\n"]
    other_answer = jsonl(response(2, content=[{"type": "text", "text": LOG}]))
    data = b"".join([call, *odd, other_answer, b'{"id": 1, "jsonrpc":"2.0", "result":{"content":[]}}\n', b"unfinished"])
    done = ctxd("mcp", "--", "cat", input=data)
    assert (done.returncode, done.stdout, done.stderr) == (0, data, b"")


def test_a_line_too_long_to_hold_is_streamed():
    data = jsonl(request("tools/call", name="x")) + b"x" * (MAX_LINE_BYTES + 100_000) + b"\nnext\n"
    assert ctxd("mcp", "--", "cat", input=data).stdout == data


def test_only_the_text_of_a_result_changes(daemon, start_proxy):
    before, after = '{"id":1, "result": {"n":1.0e3, "content":[{"type":"text","text":', '}]}, "jsonrpc":"2.0"}\r\n'
    proxy, own_request = start_proxy(), request("roots/list", id=1)
    assert proxy.ask(request("tools/call", name="build"), own_request, before + json.dumps(LOG) + after) == own_request
    line = proxy.process.stdout.readline().decode()
    summary = json.loads(line.removeprefix(before).removesuffix(after))
    assert CAUSE in summary and len(summary) < len(LOG) / 2


def test_the_tools_are_added_to_the_last_page_only(start_proxy):
    proxy = start_proxy()
    assert proxy.tools(response(tools=[{"name": "a"}], nextCursor="2")) == ["a"]
    assert proxy.tools(response(tools=[{"name": "b"}])) == ["b", *OURS]
    failure = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "try later"}}
    assert proxy.ask(request("tools/list"), failure) == failure


def test_a_server_without_tools_gains_them(start_proxy):
    proxy = start_proxy()
    greeting = proxy.ask(request("initialize"), response(capabilities={"prompts": {}}))
    assert greeting["result"]["capabilities"] == {"prompts": {}, "tools": {}}
    assert proxy.tools({"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "no such method"}}) == OURS
    assert proxy.ask(request("tools/call", name="ctxd_search", arguments={"query": "x"}))["result"]["isError"] is False
    assert b"ctxd_search" not in proxy.heard.read_bytes()


def test_a_server_keeps_its_own_tool_of_the_same_name(start_proxy):
    proxy = start_proxy()
    assert proxy.tools(response(tools=[{"name": "ctxd_get"}])) == OURS
    assert proxy.ask(request("tools/call", name="ctxd_get"), text_result("theirs")) == text_result("theirs")


def test_a_slow_result_does_not_hold_up_the_client(start_daemon, start_proxy, home):
    script = f"touch {home}/asked; until [ -e {home}/go ]; do sleep 0.02; done; echo at last"
    start_daemon(f"[delegate]\ncommand = {json.dumps(['sh', '-c', script])}\ntimeout_s = 60")
    proxy = start_proxy()
    proxy.send(request("tools/call", name="build"), text_result(LOG))
    eventually((home / "asked").exists)
    proxy.send(request("ping", id=2), response(2))
    eventually(lambda: b'"ping"' in proxy.heard.read_bytes())
    assert proxy.ask(request("tools/call", id=3, name="ctxd_search", arguments={"query": "quota"}))["id"] == 3
    (home / "go").touch()
    assert "at last" in json.dumps(proxy.read()) and proxy.read() == response(2)


def test_the_daemon_may_die_hang_and_come_back(daemon, start_proxy):
    proxy = start_proxy()
    summary = proxy.call(LOG)
    daemon.kill()
    assert proxy.call(LOG) == summary != LOG
    daemon.start()
    tiered = len(daemon.logged("tiered"))
    eventually(lambda: proxy.call(build_log(name=os.urandom(4).hex())) and len(daemon.logged("tiered")) > tiered, 90)
    daemon.stall()
    assert proxy.call(LOG) == summary


@pytest.mark.parametrize("failure", [signal.SIGKILL, signal.SIGSTOP])
def test_a_daemon_that_fails_midway_passes_the_original(start_daemon, start_proxy, home, failure):
    script = f"touch {home}/asked; while [ -e {home}/asked ]; do sleep 0.02; done"
    daemon = start_daemon(f"[delegate]\ncommand = {json.dumps(['sh', '-c', script])}\ntimeout_s = 60")
    proxy = start_proxy()
    proxy.send(request("tools/call", name="build"), text_result(LOG))
    eventually((home / "asked").exists)
    daemon.process.send_signal(failure)
    assert proxy.read() == text_result(LOG)
    assert b"passed unchanged" in proxy.process.stderr.readline()
    assert "ctxd get" in proxy.call(build_log(200))


def test_a_bad_setting_is_told_once_and_stops_nothing(start_proxy, monkeypatch):
    monkeypatch.setenv("CONTEXT_MODE_L0_THRESHOLD", "many")
    proxy = start_proxy()
    assert [proxy.call(LOG), proxy.call(LOG)] == [LOG, LOG]
    assert proxy.process.communicate()[1].count(b"CONTEXT_MODE_L0_THRESHOLD") == 1


def test_inside_the_delegate_it_only_runs_the_server(start_proxy, monkeypatch):
    monkeypatch.setenv(paths.IN_DELEGATE, "1")
    assert start_proxy().tools(response(tools=[])) == []


def test_the_last_result_is_delivered_before_the_exit_code(start_proxy):
    proxy = start_proxy()
    proxy.send(request("tools/call", name="build") | {"exit": 7}, text_result(LOG))
    assert "ctxd get" in json.dumps(proxy.read()) and proxy.process.wait(60) == 7


@pytest.mark.parametrize(
    ("command", "code", "stderr"),
    [
        (["sh", "-c", "echo oops >&2; exit 3"], 3, b"oops\n"),
        (["sh", "-c", "kill $$"], 143, b""),
        (["./no"], 127, b"./no"),
    ],
)
def test_the_servers_ending_passes(command, code, stderr):
    done = ctxd("mcp", "--", *command)
    assert done.returncode == code and stderr in done.stderr


@pytest.mark.parametrize("ending", ["client closes", "server dies", signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left(start_proxy, ending):
    proxy = start_proxy("sh", "-c", "trap '' TERM; sleep 300 & echo [$$, $!]; wait")
    pids = proxy.read()
    if ending == "client closes":
        proxy.process.stdin.close()
    elif ending == "server dies":
        os.kill(pids[0], signal.SIGKILL)
    else:
        proxy.process.send_signal(ending)
    proxy.process.wait(60)
    eventually(lambda: not any(map(is_running, pids)))


def test_a_server_that_closes_its_output_is_stopped(start_proxy):
    assert start_proxy("sh", "-c", "exec sleep 300 >&-").process.wait(60) == 128 + signal.SIGTERM


def test_alone_it_answers_bad_input_and_carries_on():
    future = {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    asked = [request("prompts/list"), request("tools/call", name=[]), request("tools/list", _meta=future)]
    data = b"oops\n[]\n\n" + jsonl({"method": "notifications/initialized"}, *asked)
    data += b"\xef\xbb\xbf" + jsonl(request("initialize", protocolVersion="2024-11-05"))
    *failures, greeting = map(json.loads, ctxd("mcp", input=data).stdout.splitlines())
    assert [failure["error"]["code"] for failure in failures] == [-32700, -32600, -32601, -32602, -32022]
    assert greeting["result"]["protocolVersion"] == "2024-11-05"


def test_structured_content_stays_for_a_client_that_cached_the_schema(start_proxy):
    result = response(content=[{"type": "text", "text": LOG}], structuredContent={"log": LOG})
    returned = start_proxy().ask(request("tools/call", name="build"), result)["result"]
    assert returned["structuredContent"] == {"log": LOG}
    assert len(returned["content"][0]["text"]) < len(LOG)
