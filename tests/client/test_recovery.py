"""`call`, on both clients: it cuts before the window fills, and retries after an overflow."""

import copy
import json
import re
import urllib.request
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import anyio
import httpx2
import pytest

from ctxd import AsyncClient, Client, ContextOverflow
from tests.client.mocks import completion, endpoint
from tests.cuts.providers import Chat, prose

TOO_LONG = "prompt is too long: 9000 tokens > 8000 maximum"
SYSTEM = {"role": "system", "content": "Be brief."}


def user(content):
    return {"role": "user", "content": content}


def steps(numbers):
    api, messages = Chat(), []
    for number in numbers:
        messages += api.answer(None, f"Part {number}.", [(f"c{number}", "read", {"path": f"{number}.md"})])
        messages += api.results([(f"c{number}", "read", prose(number, 30), None)])
    return messages


def history():
    return [SYSTEM, user("Port the parser"), *steps(range(10)), user("Now add tests"), *steps([10])]


def size(messages):
    return len(json.dumps(messages))


class Model:
    """Gives or raises its outcomes in turn, and keeps what it was asked."""

    def __init__(self, *outcomes):
        self.outcomes, self.asked = list(outcomes), []

    def __call__(self, messages):
        self.asked.append(copy.deepcopy(messages))
        if isinstance(outcome := self.outcomes.pop(0), Exception):
            raise outcome
        return outcome


@pytest.fixture(params=["blocking", "async"])
def call(request):
    if request.param == "blocking":
        return Client().call
    client = AsyncClient()

    def call(model, messages):
        async def ask(messages):
            return model(messages)

        return anyio.run(client.call, ask, messages)

    return call


def test_after_an_overflow_the_recent_turns_stay(daemon, call):
    model, messages = Model(RuntimeError(TOO_LONG), completion("Added.")), history()
    assert call(model, messages) == completion("Added.")
    assert model.asked == [history(), messages] and size(messages) < 0.7 * size(history())
    assert messages[0] == SYSTEM and "Port the parser" in messages[1]["content"] and messages[-3:] == history()[-3:]


@pytest.mark.parametrize("answer", [completion("Added.", 4000), "an answer with no usage", None])
def test_any_answer_earns_the_next_overflow_its_retry(daemon, call, answer):
    model, messages = Model(*[RuntimeError(TOO_LONG), answer] * 3), history()
    for round in range(1, 4):
        assert call(model, messages) == answer
        messages += steps(range(20 * round, 20 * round + 3))
    assert "Port the parser" in json.dumps(messages) and "Now add tests" in json.dumps(messages)


def test_with_cuts_turned_off_each_overflow_starts_afresh_from_one_brief(start_daemon, call):
    start_daemon("[history]\nenabled = false")
    messages = [*history(), user("ctxd: the context window is 80% full.")]
    for _ in range(2):
        assert call(Model(RuntimeError(TOO_LONG), "Added."), messages) == "Added."
        system, fresh = messages
        assert system == SYSTEM and fresh["content"].endswith("\n\nNow add tests")
        assert "Port the parser" in fresh["content"] and fresh["content"].count("# Handoff brief") == 1


@pytest.mark.parametrize(
    ("key", "blocks"),
    [
        ("content", [{"type": "input_image", "image_url": "data:,"}, {"type": "input_text", "text": "Describe it"}]),
        ("parts", [{"text": "Describe it"}]),
    ],
)
def test_a_fresh_start_keeps_a_request_in_blocks_whole(start_daemon, key, blocks):
    start_daemon("[history]\nenabled = false")
    client, messages = Client(), [{"role": "user", key: blocks}]
    for _ in range(2):
        client.call(Model(RuntimeError(TOO_LONG), completion("A cat.")), messages)
        *others, words = messages[0][key]
        assert others == blocks[:-1] and words.keys() == blocks[-1].keys()
        assert words["text"].count("# Handoff brief") == 1 and words["text"].endswith("-->\n\n\nDescribe it")


def test_after_a_fresh_start_the_warning_comes_again(start_daemon):
    start_daemon("[history]\nenabled = false")
    client = Client()
    client.call(Model(RuntimeError(TOO_LONG), completion("Added.", 6500)), history())
    assert [signal.signal for signal in client.signals()] == ["handoff", "warn"]


@pytest.mark.parametrize("window", [600, 8000])
def test_a_fresh_start_links_to_every_turn_that_left(start_daemon, window):
    start_daemon("[history]\nenabled = false")
    client, messages = Client(), history()
    refusal = RuntimeError(f"prompt is too long: 9000 tokens > {window} maximum")
    for step in (20, 21):
        messages += steps([step])
        client.call(Model(refusal, "Added."), messages)
    latest = Path(re.search("Transcript: (.*)", messages[-1]["content"])[1]).read_text()
    assert all(latest.count(prose(step, 30)) == 1 for step in (*range(11), 20, 21))


@pytest.mark.parametrize("config", [None, "[history]\nenabled = false"])
def test_a_cut_that_cannot_be_stored_drops_nothing(start_daemon, home, config):
    (home / "store").write_text("a file in its place")
    start_daemon(config, store=home / "store")
    model = Model(RuntimeError(TOO_LONG), "Added.")
    Client().call(model, history())
    assert model.asked == [history(), history()]


def test_it_cuts_in_place_before_the_window_fills(daemon):
    client, model, messages = Client(window=8000), Model(completion("Added.", 4000)), history()
    client.call(model, messages)
    (cut,) = client.signals()
    assert (cut.signal, cut.reason) == ("cut", "threshold") and cut.after < 0.9 * 8000 <= cut.before
    assert model.asked == [messages] and size(messages) < size(history())


def test_a_second_overflow_stops_and_puts_the_history_back(daemon, call):
    model, messages = Model(RuntimeError(TOO_LONG), second := RuntimeError(TOO_LONG)), history()
    with pytest.raises(ContextOverflow, match="8,000") as stop:
        call(model, messages)
    assert stop.value.__cause__ is second and len(model.asked) == 2 and messages == history()


@pytest.mark.parametrize("second", [completion("Added."), RuntimeError("Error code: 400 - no such model")])
def test_a_cut_that_is_refused_is_tried_once_in_a_safer_form_which_stays_only_if_it_works(daemon, second):
    model, messages = Model(RuntimeError("Error code: 400 - invalid messages"), second), history()
    with suppress(RuntimeError):
        Client(window=6000).call(model, messages)
    refused, safer = model.asked
    assert "set aside" in json.dumps(refused) and [message["role"] for message in safer] == ["system", "user"]
    assert messages == (history() if isinstance(second, Exception) else safer)


def test_after_a_stop_only_a_new_request_gets_another_handoff(daemon, call):
    model, messages = Model(*[RuntimeError(TOO_LONG)] * 4, completion("Added.")), history()
    for attempts in (2, 3):
        with pytest.raises(ContextOverflow):
            call(model, messages)
        assert len(model.asked) == attempts
    assert call(model, [*messages, user("Just one test, then")]) == completion("Added.")


@pytest.mark.parametrize(("max_retries", "attempts"), [(0, 1), (3, 4), (50, 9)])
def test_it_retries_as_often_as_the_config_allows(start_daemon, call, max_retries, attempts):
    start_daemon(f"[budget]\nmax_retries = {max_retries}")
    model = Model(*[RuntimeError(TOO_LONG)] * 10)
    with pytest.raises(ContextOverflow):
        call(model, history())
    assert len(model.asked) == attempts


def test_an_ask_that_succeeds_before_each_overflow_is_retried_once(daemon):
    client, attempts = Client(), []

    def ask(messages):
        attempts.append(messages)
        client.usage(100, 10)
        raise RuntimeError(TOO_LONG)

    with pytest.raises(ContextOverflow):
        client.call(ask, history())
    assert len(attempts) == 2


def test_other_errors_pass_untouched(daemon, call):
    error, messages = RuntimeError("Rate limit reached: 30000 tokens per min"), history()
    with pytest.raises(RuntimeError) as raised:
        call(Model(error), messages)
    assert raised.value is error and messages == history()


@pytest.mark.parametrize(
    "answer", [None, {(1, 2): b"odd"}, {"usage": {"tokens": 7}}, SimpleNamespace(model_dump=lambda: "takes no options")]
)
def test_an_answer_that_cannot_be_read_is_returned_with_one_warning(daemon, call, answer, caplog):
    assert call(Model(answer), history()) is call(Model(answer), history()) is answer
    assert len(caplog.records) == 1 and type(answer).__name__ in caplog.text


def test_usage_that_was_reported_another_way_gives_no_warning(daemon, caplog):
    client = Client()
    client.call(lambda _: client.usage(100) or object(), history())
    client.call(Model("words"), history())
    assert not caplog.records


def test_unknown_messages_are_left_alone(daemon, call, caplog):
    given = [SimpleNamespace(kind="system", text="Be brief."), SimpleNamespace(kind="human", text="Port the parser")]
    model, messages = Model("Ported.", RuntimeError(TOO_LONG)), given[:]
    assert call(model, messages) == "Ported."
    with pytest.raises(ContextOverflow, match=r"messages\[0\], a SimpleNamespace"):
        call(model, messages)
    assert model.asked == [given, given] and messages == given and len(caplog.records) == 1


def test_with_no_daemon_an_overflow_is_cut_all_the_same(call):
    model = Model(RuntimeError(TOO_LONG), "Added.")
    assert call(model, history()) == "Added." and size(model.asked[1]) < 0.7 * size(history())


def test_a_restart_between_the_attempts_counts_the_overflow_once(daemon):
    client, model = Client(), Model(RuntimeError(TOO_LONG), completion("Added."))

    def ask(messages):
        daemon.restart()
        return model(messages)

    client.call(ask, history())
    assert [signal.signal for signal in client.signals()] == ["handoff", "cut"]


def test_a_warning_shown_as_a_user_message_is_not_the_request(daemon):
    client, messages = Client(window=100_000), history()
    client.usage(80_000)
    messages.append(user(client.signals()[0].message))
    client.call(Model("Added."), messages)
    assert "Now add tests" in client.brief() and messages[-1]["content"] not in client.brief()


def test_an_overflow_in_a_stream_is_counted_once(daemon):
    client, model = Client(), Model(RuntimeError(TOO_LONG), {"choices": [{"delta": {"content": "Added."}}]})

    def chunks(messages):
        yield model(messages)

    assert len(client.call(lambda messages: list(client.stream(chunks(messages))), history())) == 1
    assert [signal.signal for signal in client.signals()] == ["handoff", "cut"]


def test_the_daemons_stop_is_obeyed(daemon):
    client, model = Client(), Model(RuntimeError(TOO_LONG), "Added.")
    client.feed(RuntimeError(TOO_LONG))
    with pytest.raises(ContextOverflow):
        client.call(model, history())
    assert len(model.asked) == 1 and client.signals()[-1].signal == "stop"


def by_sdk(url, messages):
    import openai

    return openai.OpenAI(base_url=url, api_key="dummy").chat.completions.create(model="mock", messages=messages)


def by_httpx(url, messages):
    return httpx2.post(url, json={"messages": messages}).raise_for_status().json()


def by_urllib(url, messages):
    return json.load(urllib.request.urlopen(url, json.dumps({"messages": messages}).encode()))


@pytest.mark.xdist_group("sdks")
@pytest.mark.parametrize("post", [by_sdk, by_httpx, by_urllib])
def test_each_http_library_has_its_overflow_seen(daemon, post):
    def script(request):
        fits = size(request.body["messages"]) < size(history())
        request.reply(*((completion("Added.", 6500),) if fits else ({"error": {"message": TOO_LONG}}, 400)))

    client = Client()
    with endpoint(script) as server:
        client.call(lambda messages: post(server.url, messages), history())
    assert [signal.signal for signal in client.signals()] == ["handoff", "cut", "warn"]
    assert "Added." in client.brief()
