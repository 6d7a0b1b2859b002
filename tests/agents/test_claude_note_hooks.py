"""What the daemon answers to Claude Code's module about notes."""

import pytest

from ctxd.client import wire
from tests.agents.test_claude_notes import CONFIG, HEADING, QUESTION, answers, prose

USAGE = {"input_tokens": 5, "cache_read_input_tokens": 70_000, "cache_creation_input_tokens": 900, "output_tokens": 40}
CALL = {"type": "tool_use", "id": "a", "name": "Bash", "input": {}}
LIMIT = {"window": 200_000, "source": "model-default", "threshold": 167_000}


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(CONFIG)


def send(daemon, event, session="s", **fields):
    facts = {"protocol": 1, "session_id": session, "model": "claude-sonnet-4-5", "cwd": str(daemon.store.parent)}
    payload = {"hook_event_name": f"session.{event}", **facts, **fields}
    return wire.request(str(daemon.socket), {"type": "ctxd.hook", "agent": "claude", "payload": payload})["reply"] or {}


def prompt(daemon, tokens, can_cut=True, **fields):
    call = {"usage": {"input_tokens": tokens}}
    return send(daemon, "prompt", prompt="Go on.", limit=LIMIT, can_cut=can_cut, call=call, **fields)


def chat(turns):
    said = ((("user", f"Question {turn}?"), ("assistant", prose(turn))) for turn in range(turns))
    return {"rows": [{"role": role, "text": text} for pair in said for role, text in pair], "api": []}


def ask(daemon):
    assert prompt(daemon, 78_000)["notes_are_due"]
    return send(daemon, "question", **chat(36))["question"]


@pytest.mark.parametrize(("tokens", "can_cut"), [(30_000, True), (78_000, False)])
def test_notes_are_not_due_in_a_short_session_or_where_the_module_makes_no_cuts(daemon, tokens, can_cut):
    assert "notes_are_due" not in prompt(daemon, tokens, can_cut)


def test_an_answer_is_in_the_cut_of_a_longer_history_and_whole_in_a_new_sessions_brief(daemon):
    question, notes = ask(daemon), prose(-1, 20)
    assert question["text"].startswith(QUESTION)
    assert not send(daemon, "noted", id=question["id"], result={"isAnswered": True, "text": notes, "usage": USAGE})
    assert [(each["input_tokens"], each["output_tokens"]) for each in answers(daemon)] == [(70_905, 40)]

    reply = send(daemon, "compact", limit=LIMIT, can_cut=True, **chat(44))
    assert any(notes in row["text"].partition(HEADING)[2] for row in reply["rows"] if isinstance(row, dict))
    assert len(notes) > 10_000 and notes in send(daemon, "prompt", "new", prompt="continue")["notice"]


def test_a_sub_agents_notes_fit_its_cut_though_its_listing_has_the_rows_from_before_a_compaction(daemon):
    child = {"agent_id": "child", "api": [{"role": "user", "content": "Question 0?"}]}
    prompt(daemon, 1000)
    assert prompt(daemon, 78_000, agent_id="child")["notes_are_due"]
    question = send(daemon, "question", rows=chat(5)["rows"] + chat(36)["rows"], **child)["question"]
    send(daemon, "noted", id=question["id"], result={"text": "The child's."}, **child)
    assert "The child's." in str(send(daemon, "compact", can_cut=True, rows=chat(44)["rows"], **child)["rows"])


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ({"isAnswered": True, "text": "Let me look.", "content": [CALL], "usage": USAGE}, "the answer was a tool call"),
        ({"reason": "api-error", "status": 529}, "HTTP 529"),
        ({"reason": "api-error", "status": None}, "the provider did not answer"),
        ({"reason": "aborted"}, "the request was cut short"),
        ({"reason": "refused"}, "Claude Code would not send the request"),
        ({"reason": "empty-reply", "usage": USAGE}, "the answer was empty"),
        ("unreadable", "the answer was empty"),
    ],
)
def test_a_failure_is_logged_with_a_fixed_reason(daemon, result, reason):
    send(daemon, "noted", id=ask(daemon)["id"], result=result)
    assert [each["reason"] for each in answers(daemon)] == [reason]
