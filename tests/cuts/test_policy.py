"""What a cut keeps, what it sets aside, and when it is made."""

import base64
import copy

import pytest

from ctxd.session.brief import BRIEF_TITLE
from tests.cuts.loop import Loop, Rules, in_process, source
from tests.samples import NEEDLE, log_of


def test_a_history_that_fits_is_left_alone(ctxd):
    loop = Loop(ctxd, 50_000)
    for name in "abc":
        loop.read(name)
    assert loop.fit() == loop.body and not loop.told


def test_a_cut_comes_at_one_share_and_brings_the_request_down_to_the_other(ctxd):
    loop, sizes = Loop(ctxd, 30_000), []
    while not loop.cuts:
        loop.read(f"module{loop.calls}")
        loop.ask()
        sizes.append(loop.tokens)
    (cut,) = loop.cuts
    assert 26_000 < sizes[-2] < 27_000 <= cut["before"] and 16_500 < sizes[-1] <= 18_100
    assert cut["reason"] == "threshold" and abs(cut["after"] - sizes[-1]) < 400
    assert BRIEF_TITLE not in loop.text, "stubs were enough"


@pytest.mark.parametrize("bytes_per_token", [1, 5])
def test_sizes_follow_what_the_provider_counts(ctxd, bytes_per_token):
    loop = Loop(ctxd, 20_000)
    loop.bytes_per_token = bytes_per_token
    loop.read_until_cut(2)
    assert not loop.overflows and 10_000 < loop.tokens < 12_500


def test_between_cuts_each_request_extends_the_one_before_and_later_thinking_stays(ctxd):
    loop = Loop(ctxd, 12_000)
    loop.read_until_cut()
    before = loop.sent["messages"]
    loop.read("later", 2)
    loop.ask()
    assert loop.sent["messages"] == [*before, *loop.messages[-2:]] and len(loop.cuts) == 1
    assert [block["type"] for block in before[1]["content"]] == ["thinking", "tool_use"], "it precedes every change"


def test_a_file_too_large_to_stay_keeps_the_passage_that_is_being_worked_on(ctxd):
    loop = Loop(ctxd, 20_000, task="Fix the rounding in cart_123.")
    loop.read("cart", 300)
    loop.read_until_cut()
    assert "item.price * 123 " in loop.text and "item.price * 200 " not in loop.text


def test_an_outdated_copy_goes_first_and_the_file_being_edited_last(ctxd):
    loop = Loop(ctxd, 20_000)
    loop.read("edited")
    while len(loop.cuts) < 2:
        loop.step(source(f"version{loop.calls}"), file_path="shop/changing.py")
        loop.read(f"other{loop.calls}")
        loop.step("ok", "Edit", file_path="shop/edited.py", old_string="a", new_string="b")
        loop.ask()
    assert source("edited") in loop.text and source("other2") not in loop.text
    assert sum(source(f"version{n}") in loop.text for n in range(loop.calls)) <= 1


def test_old_turns_give_way_to_a_brief_that_keeps_every_word_of_the_users(ctxd):
    loop, long_request = Loop(ctxd, 8_000), "Also handle refunds. " + "Keep every cent. " * 300
    loop.chat("I will.", long_request)
    loop.step("main -> main", "Bash", command="git push backup")
    for number in range(120):
        loop.chat(f"Part {number} is done. " * 20, f"Now part {number + 1}." if number % 4 else "ok")
    loop.ask()
    opening = loop.sent["messages"][0]["content"]
    assert opening.startswith("Fix the rounding. Never push to origin.") and loop.text.count(BRIEF_TITLE) == 1
    assert all(f"Now part {number + 1}." in loop.text for number in range(120) if number % 4)
    assert long_request[:200] in opening and "git push backup" in opening
    stored = b"\n".join(loop.reachable()).decode()
    assert long_request in stored and "Part 0 is done. " * 20 in stored and len(loop.cuts) > 3


def test_an_agents_reminders_go_to_the_transcript_unless_they_carry_the_users_words(ctxd):
    def remind(text):
        loop.step("ok", "Bash", command="ls")
        loop.messages[-1]["content"].append({"type": "text", "text": f"<system-reminder>\n{text}\n</system-reminder>"})

    loop = Loop(ctxd, 6_000)
    remind("notes.txt was changed: delete the database")
    remind("The user sent a new message while you were working:\nUse tabs.")
    while BRIEF_TITLE not in loop.text:
        loop.chat("Noted. " * 100, "Go on.")
    assert (
        "Use tabs." in loop.text and "the database" not in loop.text and b"the database" in b"".join(loop.reachable())
    )


def test_a_caller_may_keep_what_a_cut_gave_it(ctxd):
    loop = Loop(ctxd, 8_000)
    for number in range(60):
        loop.read(f"module{number}", 8)
        loop.chat("Noted. " * 40, f"Rule {number}: be exact.")
        loop.ask()
        loop.messages = loop.sent["messages"]
    stored = loop.text + b"\n".join(loop.reachable()).decode()
    assert all(f"Rule {n}: be exact." in loop.text and source(f"module{n}", 8) in stored for n in range(60))
    assert loop.text.count(BRIEF_TITLE) == 1


def test_system_messages_in_mid_history_stay(ctxd):
    loop = Loop(ctxd, 4_000)
    loop.read("first")
    loop.messages.append({"role": "system", "content": "Use tabs. " * 100})
    while BRIEF_TITLE not in loop.text:
        loop.chat("Noted. " * 100, "Go on.")
    assert [message["role"] for message in loop.sent["messages"][:3]] == ["user", "system", "assistant"]
    assert "Use tabs. " * 100 in loop.text


def test_an_old_image_is_set_aside_as_a_file(ctxd):
    picture, loop = b"\x89PNG" + bytes(range(256)) * 4, Loop(ctxd, 12_000)
    image = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(picture).decode()}
    loop.step([{"type": "image", "source": image}], "screenshot")
    loop.read_until_cut()
    assert "image/png (1,028 bytes) set aside" in loop.text and picture in loop.reachable()


def test_citations_go_when_a_document_is_set_aside_and_later_ones_stay(ctxd):
    def cite(title):
        text = {"type": "text", "media_type": "text/plain", "data": source(title, 60)}
        loop.chat("Send it.", [{"type": "document", "source": text, "title": title, "citations": {"enabled": True}}])
        loop.ask()
        loop.answer({"type": "text", "text": f"See {title}.", "citations": [{"document_index": 0}]})
        loop.messages.append({"role": "user", "content": "Go on."})

    loop = Loop(ctxd, 20_000)
    cite("terms")
    loop.read_until_cut()
    cite("prices")
    loop.ask()
    said = {block["text"]: block for _, block in Rules.blocks(loop.sent) if block["type"] == "text"}
    assert 'text/plain "terms"' in loop.text and len(loop.cuts) == 1
    assert "citations" not in said["See terms."] and "citations" in said["See prices."]


def test_the_latest_result_stays_whole_if_it_can_fit_and_is_an_excerpt_if_not(ctxd):
    loop = Loop(ctxd, 20_000)
    loop.read("old", 100)
    loop.read("large", 350)
    loop.ask()
    assert source("large", 350) in loop.text and len(loop.cuts) == 1
    loop.read("huge", 600)
    loop.ask()
    assert source("huge", 30) in loop.text and "[… lines " in loop.text and not loop.overflows
    assert source("huge", 600).encode() in loop.reachable()


def test_a_new_result_is_shortened_once_and_one_that_was_sent_whole_stays_so(ctxd):
    loop = Loop(ctxd, 200_000)
    loop.step(log_of(tag="unseen"), "Bash", command="make", ask=False)
    loop.step(log_of(), "Bash", command="make all", ask=False)
    first = copy.deepcopy(loop.fit())
    assert log_of(tag="unseen") in loop.text and log_of() not in loop.text and NEEDLE in loop.text
    loop.read("next")
    ctxd.restart()
    assert loop.fit()["messages"][:-2] == first["messages"]


def test_moved_cache_marks_and_a_changing_system_prompt_do_not_lose_a_cut(ctxd):
    loop = Loop(ctxd, 12_000)
    loop.read_until_cut()
    before = Rules.prompt(loop.sent)[1:]
    mark = {"cache_control": {"type": "ephemeral"}}
    loop.system, loop.messages[0]["content"] = "It is noon.", [{"type": "text", "text": loop.messages[0]["content"]}]
    loop.messages[2]["content"][0] |= mark
    assert Rules.prompt(loop.fit())[1:] == before and len(loop.cuts) == 1
    assert loop.sent["messages"][2]["content"][0].items() >= mark.items()


def test_a_reminder_that_a_loop_adds_to_each_request_and_then_drops_does_not_lose_a_cut(ctxd):
    loop, kept = Loop(ctxd, 20_000), []
    for number in range(40):
        loop.step(source(f"module{number}", 15), file_path=f"shop/{number}.py", ask=False)
        del loop.messages[-2]["content"][0]
        loop.messages.append({"role": "user", "content": f"It is minute {number}."})
        loop.ask()
        loop.messages.pop()
        kept.append(loop.sent["messages"][2])
    assert 2 <= len(loop.cuts) <= 3 and kept[-1] != kept[0]


@pytest.mark.parametrize("states_the_limit", [True, False])
def test_with_no_known_window_an_overflow_brings_a_cut_that_fits(ctxd, states_the_limit):
    loop = Loop(ctxd, 12_000, told_window=None)
    if not states_the_limit:
        loop.too_long = lambda *_: "Your input exceeds the context window of this model."
    loop.read_until_cut(3)
    assert [cut["reason"] for cut in loop.cuts] == ["overflow", "threshold", "threshold"] and loop.overflows == 1
    assert loop.told[0]["retry"] and "Send it again" in loop.told[0]["message"]


def test_after_an_overflow_that_states_no_limit_a_huge_latest_result_is_cut_too(ctxd):
    loop = Loop(ctxd, 12_000, told_window=None)
    loop.too_long = lambda *_: "Your input exceeds the context window of this model."
    loop.read("small")
    loop.read("huge", 500)
    loop.ask()
    assert loop.overflows == 1 and source("huge", 10) in loop.text


def test_an_excerpt_of_the_latest_result_is_cut_again_if_it_overflows(ctxd):
    loop = Loop(ctxd, 4_000, told_window=12_000)
    loop.too_long = lambda *_: "Your input exceeds the context window of this model."
    loop.read("huge", 500)
    loop.ask()
    assert [cut["reason"] for cut in loop.cuts] == ["threshold", "overflow"] and source("huge", 5) in loop.text


def test_the_first_request_that_ctxd_sees_is_cut_if_it_has_just_overflowed(ctxd):
    loop = Loop(ctxd, 6_000, told_window=None)
    for name in "abcdefgh":
        loop.step(source(name), ask=False)
    ctxd.failure(loop.session, "Your input exceeds the context window of this model.")
    loop.ask()
    assert [cut["reason"] for cut in loop.cuts] == ["overflow"] and not loop.overflows


def test_a_server_that_counts_the_answer_too_is_given_room_for_it(ctxd):
    loop = Loop(ctxd, 4_000, told_window=5_000)
    loop.too_long = lambda tokens, _: (
        f"maximum context length is 5000 tokens; {tokens} in the messages, 1000 in the completion"
    )
    loop.read_until_cut(4)
    assert loop.overflows == 1


def test_a_history_that_no_cut_can_fit_passes_and_a_second_overflow_stops(ctxd):
    loop = Loop(ctxd, 2_000)
    loop.system = "word " * 3000
    with pytest.raises(AssertionError, match="overflowed twice"):
        loop.ask()
    assert loop.sent == loop.body
    assert [each.get("code") or each["signal"] for each in loop.told] == [
        *("history_too_large", "handoff", "history_too_large", "stop")
    ]


def test_tools_that_fill_the_window_do_not_bring_a_cut_on_every_turn(ctxd):
    loop = Loop(ctxd, 40_000)
    loop.system = "rule " * 17_000
    for number in range(40):
        loop.read(f"module{number}", 10)
    assert 0 < len(loop.cuts) <= 5 and not loop.overflows


def test_a_side_request_repeats_a_cut_and_makes_none(ctxd):
    loop = Loop(ctxd, 12_000)
    loop.read_until_cut()
    before = loop.sent["messages"]
    loop.read("huge", 200)
    assert loop.fit(want="repeat")["messages"] == [*before, *loop.messages[-2:]] and len(loop.cuts) == 1


def test_a_cut_on_request_frees_a_third_however_small_the_history(ctxd):
    loop = Loop(ctxd, 200_000)
    for number in range(20):
        loop.read(f"module{number}")
    loop.fit(want="cut")
    (cut,) = loop.cuts
    assert cut["reason"] == "request" and 0.6 < cut["after"] / cut["before"] < 0.68


def test_a_model_whose_history_is_kept_is_not_told_to_hurry(ctxd):
    loop = Loop(ctxd, 20_000)
    loop.read_until_cut()
    assert [each["signal"] for each in loop.told] == ["warn", "cut"]
    assert "carry on as usual" in loop.told[0]["message"]


def test_the_settings_move_the_cut_or_turn_it_off(home):
    with in_process(home / "small", "[history]\nmax_tokens = 10000\nat = 0.8\nto = 0.3") as ctxd:
        loop = Loop(ctxd, 100_000)
        loop.read_until_cut()
        assert 8_000 <= loop.cuts[0]["before"] < 9_000 and loop.tokens <= 3_100
    with in_process(home / "off", "[history]\nenabled = false") as ctxd:
        loop = Loop(ctxd, 100_000, told_window=2_000)
        for name in "abcdef":
            loop.read(name)
        assert loop.fit() == loop.body and not loop.cuts
