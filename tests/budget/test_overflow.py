import json
import re

import pytest

from ctxd.budget.overflow import Overflow, _plain, recognise
from ctxd.budget.wordings import LOOK_ALIKES, OVERFLOWS
from tests.harness import FIXTURES

CASES = [
    json.loads(line)
    for path in sorted(FIXTURES.glob("overflow-errors*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]
WRAPPERS = [
    lambda message: message,
    lambda message: "Error code: 400 - " + json.dumps({"error": {"message": message, "param": "messages"}}),
    lambda message: json.dumps({"error": {"metadata": {"raw": json.dumps({"error": {"message": message}})}}}),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['provider']}: {case['message'][:40]}")
def test_a_real_error_is_told_from_its_message_alone_however_it_is_wrapped(case):
    for wrapped in WRAPPERS:
        found = recognise(wrapped(case["message"]))
        assert (found is not None) == case["overflow"]
        if found:
            assert found.window == case["limit"]
            assert found.used == case.get("used", found.used)
    assert (recognise(case["message"], case.get("code"), case.get("status")) is not None) == case["overflow"]


@pytest.mark.parametrize(
    "code", ["context_length_exceeded", "model_context_window_exceeded", "ContextOverflowError", "prompt_too_long"]
)
def test_a_code_is_enough(code):
    assert recognise("Bad request", code) == Overflow()
    assert recognise("Too many tokens, please wait before trying again.", code) is None


def test_a_status_settles_only_what_the_words_leave_open():
    assert recognise("Too many tokens", status=400) == Overflow()
    assert recognise("Too many tokens", status=429) is None
    assert recognise("The input exceeds the context window", status=429) == Overflow()
    assert recognise("", status=413) is None


@pytest.mark.parametrize(
    "message",
    [
        "The prompt exceeds the context window by 3000 tokens",
        "This message (9000 tokens) exceeds the remaining context window limit (1000 tokens)",
        "The conversation exceeds the context limit of 400000 characters",
    ],
)
def test_a_number_that_is_not_the_window_is_not_learnt(message):
    assert recognise(message).window is None


@pytest.mark.parametrize("filler", ["a", "1", "1,", "\\", " ", "max ", "context length is ", "exceed ", "'param':'"])
def test_the_ends_of_a_huge_message_are_read(filler):
    padding = filler * (5_000_000 // len(filler))
    assert recognise(f"{padding}. prompt is too long: 300 tokens > 200 maximum") == Overflow(200, 300)


@pytest.mark.parametrize(
    "message",
    [
        "Token limit reached for this API key",
        "Tokens limit exceeded for free tier",
        "Timeout: request with 150000 input tokens exceeded the 60s limit",
        "Tool result total length exceeds limit",
        "Invalid request: max_tokens 32000 > 8192 maximum for this prompt",
    ],
)
def test_a_limit_on_a_key_a_wait_a_field_or_the_answer_is_no_overflow(message):
    assert recognise(message) is None


@pytest.mark.parametrize(("table", "overflow"), [(OVERFLOWS, True), (LOOK_ALIKES, False)])
def test_each_known_wording_is_borne_out_by_a_recorded_error(table, overflow):
    recorded = [_plain(case["message"]) for case in CASES if case["overflow"] == overflow]
    assert [wording for wording in table if not any(re.search(wording.pattern, text) for text in recorded)] == []


def test_the_rule_alone_finds_most_overflows_as_it_must_for_a_new_provider(monkeypatch):
    monkeypatch.setattr("ctxd.budget.overflow.OVERFLOWS", ())
    found = [recognise(case["message"]) is not None for case in CASES if case["overflow"]]
    assert sum(found) >= 0.9 * len(found)
