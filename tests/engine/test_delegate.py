"""The delegate by itself, against real processes and a scripted endpoint."""

import gzip
import json
import socket
import threading
import time
from email.utils import formatdate

import anyio
import pytest

from ctxd import paths
from ctxd.config import DelegateSettings
from ctxd.engine import delegate as delegate_module
from ctxd.engine import delegate_calls
from ctxd.engine.delegate import (
    FAILURES_BEFORE_REST,
    FIRST_REST_S,
    MAX_AT_ONCE,
    MAX_SESSIONS_AT_ONCE,
    Delegate,
    DelegateFailed,
)
from tests.client.mocks import completion, endpoint, is_running
from tests.gateway.servers import Reply, Upstream, self_signed
from tests.harness import eventually

pytestmark = pytest.mark.anyio
PACKED = gzip.compress(json.dumps(completion("x" * 10**6)).encode())


def shell(script, **settings):
    return DelegateSettings(command=("sh", "-c", script), **settings)


async def ask(settings, delegate=None, **question):
    question = {"task": "fix the build", "command": "make", "selection": "SELECTED", "max_bytes": 600} | question
    return await (delegate or Delegate()).ask(settings, **question)


async def reason(settings, delegate=None):
    with pytest.raises(DelegateFailed) as failure:
        await ask(settings, delegate)
    return str(failure.value)


async def written(file):
    return await anyio.to_thread.run_sync(eventually, lambda: file.exists() and file.read_text().split())


async def test_the_prompt_has_the_task_the_command_and_the_selection():
    prompt = await ask(DelegateSettings(command=("cat",)), selection="오류 \ud83d $(id)")
    assert all(part in prompt for part in ("fix the build", "make", "오류 ? $(id)"))


async def test_a_long_task_and_command_are_clipped():
    assert len((await ask(shell("cat"), task="가" * 10**5, command="x" * 10**5)).encode()) < 2500


async def test_the_command_gets_no_shell_and_is_told_to_leave_ctxd_alone():
    assert await ask(DelegateSettings(command=("echo", "$HOME; true"))) == "$HOME; true"
    assert await ask(shell(f"echo ${paths.IN_DELEGATE} $CONTEXT_MODE_DISABLED")) == "1 1"


async def test_a_command_need_not_read_its_prompt():
    assert await ask(shell("echo noted"), selection="x" * 10**6) == "noted"


async def test_thoughts_and_terminal_controls_are_dropped():
    assert await ask(shell(r"printf '<think>hm\n</think>\n\033[1mone\033[0m\r\ntwo\a\n'")) == "one\ntwo"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cat; cat >&2; exit 3", "exited with 3"),
        ("kill -9 $$", "signal 9"),
        ("echo", "empty"),
        ("echo '<think>cut short'", "empty"),
        ("yes SELECTED", "more than"),
    ],
)
async def test_a_failing_command_is_explained_without_its_output(script, expected):
    explained = await reason(shell(script))
    assert expected in explained and "SELECTED" not in explained


async def test_a_missing_program_is_named(home):
    assert str(home / "absent") in await reason(DelegateSettings(command=(str(home / "absent"),)))


async def test_the_deadline_kills_the_whole_group(home):
    script = f"trap '' TERM; sleep 300 & echo $$ $! > {home}/pids; wait"
    assert "timeout_s" in await reason(shell(script, timeout_s=1))
    pids = await written(home / "pids")
    eventually(lambda: not any(map(is_running, pids)))


async def test_cancelling_kills_the_whole_group(home):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask, shell(f"sleep 300 & echo $$ $! > {home}/pids; wait", timeout_s=120))
        pids = await written(home / "pids")
        tasks.cancel_scope.cancel()
    eventually(lambda: not any(map(is_running, pids)))


async def test_what_a_finished_command_leaves_running_is_killed():
    pid = await ask(shell("sleep 300 & echo $!", timeout_s=120))
    eventually(lambda: not is_running(pid))


async def test_when_full_it_fails_at_once_and_is_not_rested(home):
    delegate = Delegate()
    settings = shell(f"until [ -e {home}/go ]; do sleep 0.02; done; echo noted", timeout_s=120)
    async with anyio.create_task_group() as tasks:
        for _ in range(MAX_AT_ONCE):
            tasks.start_soon(ask, settings, delegate)
        await anyio.wait_all_tasks_blocked()
        for _ in range(FAILURES_BEFORE_REST + 1):
            assert "busy" in await reason(settings, delegate)
        (home / "go").touch()
    assert await ask(settings, delegate) == "noted"


async def test_it_rests_after_failures_for_longer_each_time_and_recovers(home):
    now = 0
    delegate, settings = Delegate(lambda: now), shell(f"cat {home}/answer")
    for _ in range(FAILURES_BEFORE_REST):
        assert "exited" in await reason(settings, delegate)
    assert "resting" in await reason(settings, delegate)
    now += FIRST_REST_S
    assert "exited" in await reason(settings, delegate)
    (home / "answer").write_text("back")
    now += FIRST_REST_S
    assert "resting" in await reason(settings, delegate)
    now += FIRST_REST_S
    assert [await ask(settings, delegate) for _ in range(2)] == ["back", "back"]


async def test_new_settings_end_a_rest():
    delegate = Delegate()
    assert "resting" in [await reason(shell("false"), delegate) for _ in range(FAILURES_BEFORE_REST + 1)][-1]
    assert await ask(shell("echo mended"), delegate) == "mended"


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/v1beta/openai", "/v1beta/openai/chat/completions"),
        ("/deployments/m?api-version=1", "/deployments/m/chat/completions?api-version=1"),
    ],
)
async def test_an_endpoint_gets_the_model_and_the_key(given, path, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "dummy\n")
    with endpoint(lambda request: request.reply(completion("noted"))) as server:
        assert await ask(DelegateSettings(url=server.url + given, model="small", api_key_env="NOTES_KEY")) == "noted"
    [request] = server.requests
    assert (request.path, request.headers["authorization"], request.body["model"]) == (path, "Bearer dummy", "small")


def refusing(parameter, message):
    def script(request):
        refusal = {"error": {"message": message}}
        request.reply(*((refusal, 400) if parameter in request.body else (completion("noted"),)))

    return script


def thinking(said_when_cut):
    def script(request):
        cut = {"choices": [{"message": {"content": said_when_cut}, "finish_reason": "length"}]}
        request.reply(cut if request.body.get("max_tokens", 9999) < 1000 else completion("noted"))

    return script


@pytest.mark.parametrize(
    "script",
    [
        refusing("max_tokens", "Unsupported parameter: 'max_tokens' is not supported with this model."),
        refusing("temperature", "`temperature` is deprecated for this model."),
        thinking(None),
        thinking("The build"),
        thinking("<think>" + "hm " * 200),
    ],
)
async def test_a_model_that_cannot_answer_within_the_tuning_is_asked_with_less_from_then_on(script):
    delegate = Delegate()
    with endpoint(script) as server:
        assert await ask(DelegateSettings(url=server.url), delegate) == "noted"
        server.requests.clear()
        assert await ask(DelegateSettings(url=server.url), delegate) == "noted"
    assert len(server.requests) == 1


async def test_a_model_that_only_rambles_is_not_given_more_tokens():
    with endpoint(thinking("on and " * 150)) as server:
        assert (await ask(DelegateSettings(url=server.url))).startswith("on and")


@pytest.mark.parametrize("as_date", [False, True])
async def test_it_is_left_alone_for_as_long_as_retry_after_says(as_date):
    now, wait = 0, formatdate(time.time() + 1000, usegmt=True) if as_date else 1000
    delegate = Delegate(lambda: now)
    with endpoint(lambda request: request.reply({}, 429, **{"Retry-After": wait})) as server:
        settings = DelegateSettings(url=server.url)
        assert "HTTP 429" in await reason(settings, delegate)
        now = 500
        assert "Retry-After" in await reason(settings, delegate)
        now = 1001
        assert "HTTP 429" in await reason(settings, delegate)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (lambda request: request.reply(request.body, 500), "HTTP 500"),
        (lambda request: request.reply({}, 401), "api_key_env"),
        (lambda request: request.reply(b"<html>SELECTED"), "not a chat completion"),
        (lambda request: request.reply({"choices": []}), "not a chat completion"),
        (lambda request: request.reply(completion(7)), "not a chat completion"),
        (lambda request: request.reply(completion(None)), "empty"),
        (lambda request: request.reply(completion("x" * 10**6)), "larger than"),
        (lambda request: request.reply(PACKED, **{"content-encoding": "gzip"}), "not a chat completion"),
        (lambda request: request.wfile.write(b"SELECTED hunter2\r\n\r\n"), "failed"),
        (lambda request: None, "failed"),
    ],
)
async def test_a_failing_endpoint_is_explained_without_secrets(script, expected):
    with endpoint(script) as server:
        explained = await reason(DelegateSettings(url=server.url.replace("//", "//me:hunter2@") + "?key=hunter2"))
    assert expected in explained and "hunter2" not in explained and "SELECTED" not in explained


async def test_a_refused_connection_fails():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert "connection refused" in await reason(DelegateSettings(url=url))


async def test_nothing_is_sent_without_the_key():
    with endpoint(lambda request: request.reply(completion("noted"))) as server:
        explained = await reason(DelegateSettings(url=server.url, api_key_env="sk-pasted-by-mistake"))
    assert "not set" in explained and "sk-" not in explained and not server.requests


async def test_a_local_prompt_follows_neither_a_redirect_nor_a_proxy(monkeypatch):
    with (
        endpoint(lambda request: request.reply(completion("noted"))) as elsewhere,
        endpoint(lambda request: request.reply({}, 307, location=elsewhere.url)) as server,
    ):
        for name, value in {"http_proxy": elsewhere.url, "no_proxy": ""}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        assert "redirect" in await reason(DelegateSettings(url=server.url))
    assert not elsewhere.requests


@pytest.mark.parametrize("exempt", [False, True])
async def test_any_other_prompt_goes_by_the_proxy_variables_and_not_by_netrc(monkeypatch, home, exempt):
    monkeypatch.setattr(delegate_calls, "_is_local", lambda _: False)
    (home / "netrc").write_text("default login someone password private\n")
    with (
        endpoint(lambda request: request.reply(completion("by proxy"))) as proxy,
        endpoint(lambda request: request.reply(completion("direct"))) as server,
    ):
        variables = {"http_proxy": proxy.url, "no_proxy": "127.0.0.0/8" * exempt, "NETRC": str(home / "netrc")}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert await ask(DelegateSettings(url=server.url)) == ("direct" if exempt else "by proxy")
    [request] = proxy.requests + server.requests
    assert "authorization" not in request.headers


async def test_a_login_in_the_url_is_sent_in_place_of_the_key(monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "dummy")
    with endpoint(lambda request: request.reply(completion("noted"))) as server:
        await ask(DelegateSettings(url=server.url.replace("//", "//me:hunter2@"), api_key_env="NOTES_KEY"))
    assert server.requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMg=="


async def test_nothing_is_sent_until_the_certificate_is_trusted(monkeypatch, home):
    tls, certificate = self_signed(home)
    with Upstream(tls) as server:
        server.answer = lambda _: Reply(completion("noted"))
        assert "not trusted" in await reason(DelegateSettings(url=server.url)) and not server.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert await ask(DelegateSettings(url=server.url)) == "noted"


async def test_the_deadline_closes_a_trickling_connection():
    closed = threading.Event()

    def trickle(request):
        request.send_response(200)
        request.end_headers()
        try:
            while request.wfile.write(b" "):
                time.sleep(0.05)
        finally:
            closed.set()

    with endpoint(trickle) as server:
        assert "timeout_s" in await reason(DelegateSettings(url=server.url, timeout_s=3))
        assert closed.wait(20)


async def prompt_within(tokens):
    return f"{tokens} \ud83d"


async def take_notes(settings, delegate=None, window=None):
    return await (delegate or Delegate()).take_notes(settings, prompt_within, window)


async def notes_failure(settings, delegate=None, window=None):
    with pytest.raises(DelegateFailed) as failure:
        await take_notes(settings, delegate, window)
    return failure.value


def window_of(request):
    return int(request.body["messages"][0]["content"].split()[0])


def with_window(tokens, message):
    def script(request):
        refusal = {"error": {"message": message}}
        request.reply(*((refusal, 400) if window_of(request) > tokens else (completion("noted"),)))

    return script


async def test_a_command_takes_notes_for_longer_than_timeout_s_and_its_tokens_are_estimated():
    settings = shell("sleep 0.1; printf '<think>%0385d</think>'; cat", timeout_s=0.001)
    assert await take_notes(settings) == ("32768 ?", 2, 102)
    assert (await take_notes(settings, window=200_000)).text == "200000 ?"


async def test_notes_have_a_deadline_of_their_own(monkeypatch):
    monkeypatch.setattr(delegate_module, "MAX_WAIT_S", 0.2)
    assert "no answer within 0.2 s" in str(await notes_failure(shell("sleep 300", timeout_s=120)))


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"prompt_tokens": 7000, "completion_tokens": 900}, (7000, 900)),
        ({"prompt_tokens": 10**30, "completion_tokens": "many"}, (2, 100)),
        ({"prompt_tokens": "7000", "completion_tokens": 900.0}, (7000, 900)),
        ({"prompt_tokens": 0, "completion_tokens": -1}, (2, 100)),
        (None, (2, 100)),
    ],
)
async def test_the_tokens_of_notes_are_the_endpoints_where_it_counts_them(usage, tokens):
    with endpoint(lambda request: request.reply(completion("x" * 400) | {"usage": usage})) as server:
        assert await take_notes(DelegateSettings(url=server.url)) == ("x" * 400, *tokens)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"content": "I will look.", "tool_calls": [{"function": {"name": "bash"}}]}, "tool call"),
        ({"content": " ", "tool_calls": []}, "empty"),
    ],
)
async def test_a_tool_call_or_nothing_is_no_notes_and_still_has_its_cost(message, expected):
    with endpoint(lambda request: request.reply(completion("") | {"choices": [{"message": message}]})) as server:
        failure = await notes_failure(DelegateSettings(url=server.url))
    assert expected in str(failure) and (failure.spent.input_tokens, failure.spent.output_tokens) == (10, 5)


@pytest.mark.parametrize(
    ("message", "smaller"),
    [
        ("prompt is too long: 21000 tokens > 8192 maximum", 8192),
        ("This model's maximum context length is 8192 tokens. However, you requested 21000 tokens.", 8192),
        ("the request exceeds the available context size, try increasing it", 4096),
        ("prompt is too long: 33000 tokens > 32768 maximum", 16384),
    ],
)
async def test_a_prompt_that_is_too_long_is_made_smaller_until_the_settings_change(message, smaller):
    delegate = Delegate()
    with endpoint(with_window(smaller, message)) as server:
        settings = DelegateSettings(url=server.url)
        assert (await take_notes(settings, delegate)).text == "noted"
        assert (window_of(server.requests[0]), window_of(server.requests[-1])) == (32768, smaller)
        server.requests.clear()
        await take_notes(settings, delegate)
        await take_notes(DelegateSettings(url=server.url, model="other"), delegate)
    assert [window_of(request) for request in server.requests[:2]] == [smaller, 32768]


@pytest.mark.parametrize(("window", "tried"), [(None, [32768, 4096]), (4096, [4096])])
async def test_a_prompt_is_made_smaller_only_once(window, tried):
    with endpoint(with_window(0, "prompt is too long")) as server:
        assert "too long" in str(await notes_failure(DelegateSettings(url=server.url), window=window))
    assert [window_of(request) for request in server.requests] == tried


@pytest.mark.parametrize(("thought_tokens", "attempts"), [(4000, 1), (7000, 2)])
async def test_thought_does_not_cut_notes_short_whatever_tuning_suits_an_output(thought_tokens, attempts):
    notes = "abc" * 4000

    def think_then_write(request):
        room = max(0, request.body.get("max_tokens", 10**6) - thought_tokens)
        choice = {"message": {"content": notes[: 3 * room]}, "finish_reason": "length" if room < 4000 else "stop"}
        request.reply(completion("") | {"choices": [choice]})

    delegate = Delegate()
    with endpoint(thinking(None)) as server:
        settings = DelegateSettings(url=server.url)
        await ask(settings, delegate)
        server.script = think_then_write
        assert await take_notes(settings, delegate) == (notes, 10 * attempts, 5 * attempts)
        assert await take_notes(settings, delegate) == (notes, 10, 5)
        server.script = thinking(None)
        await ask(settings, delegate)
    assert server.requests[-1].body["max_tokens"] == 4096


async def test_slow_notes_have_a_bound_of_their_own_and_keep_no_output_waiting(home):
    delegate = Delegate()
    settings = shell(f"grep -q SELECTED || until [ -e {home}/go ]; do sleep 0.02; done; echo noted", timeout_s=120)
    async with anyio.create_task_group() as tasks:
        for _ in range(MAX_SESSIONS_AT_ONCE):
            tasks.start_soon(take_notes, settings, delegate)
        await anyio.wait_all_tasks_blocked()
        assert "busy" in str(await notes_failure(settings, delegate))
        assert await ask(settings, delegate) == "noted"
        (home / "go").touch()
    assert (await take_notes(settings, delegate)).text == "noted"


async def test_notes_and_outputs_share_a_retry_after_and_a_rest():
    delegate = Delegate()
    with endpoint(lambda request: request.reply({}, 429, **{"Retry-After": 1000})) as server:
        settings = DelegateSettings(url=server.url)
        assert "HTTP 429" in str(await notes_failure(settings, delegate))
        assert "Retry-After" in str(await notes_failure(settings, delegate))
        assert "Retry-After" in await reason(settings, delegate)
    for _ in range(FAILURES_BEFORE_REST):
        await reason(shell("false"), delegate)
    assert "resting" in str(await notes_failure(shell("false"), delegate))
