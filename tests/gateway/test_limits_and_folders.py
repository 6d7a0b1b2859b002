"""What a gateway that serves any caller finds out about each: where it compacts, and where it works."""

import json
import os

import pytest

from ctxd.apis import read_request
from ctxd.gateway.opening import Opening
from tests.gateway.talks import Anthropic, Responses, tokens_in
from tests.harness import ctxd

ENVIRONMENT = "# Environment\nYou have been invoked here: \n - Primary working directory: HERE\n - Platform: linux"


def codex(session, trigger=None):
    about = {"request_kind": "compaction", "compaction": {"trigger": trigger, "reason": "context_limit"}}
    return {"thread-id": session, "x-codex-turn-metadata": json.dumps(about if trigger else {})}


def claude(session, trigger=None):
    about = {"x-claude-code-request-class": "compaction", "x-claude-code-compaction": trigger}
    return {"x-claude-code-session-id": session, **(about if trigger else {})}


@pytest.mark.parametrize(("kind", "headers"), [(Responses, codex), (Anthropic, claude)])
def test_after_an_agent_has_compacted_unasked_its_next_session_is_cut_in_time(start_gateway, upstream, kind, headers):
    gateway, talk = start_gateway(upstream.url, config=""), kind("unlisted").read(30)
    upstream.answer = talk.model_with(10**6)
    talk.send(gateway, headers("first"))
    size = tokens_in(upstream.requests[-1])

    talk.send(gateway, headers("first", "manual"))
    assert gateway.sessions()[0]["limit"] is None
    talk.send(gateway, headers("first", "auto"))
    gateway.restart()
    talk.send(gateway, headers("second"))

    assert tokens_in(upstream.requests[-1]) < 0.7 * size
    state = gateway.sessions()[0]
    assert (state["limit"], state["limit_source"], state["window"]) == (size + 5, "learnt", None)
    assert f"{size + 5:,} learnt" in ctxd("status", env=gateway.env).stdout.decode()


def test_a_compaction_of_an_idle_claude_code_teaches_no_limit(start_gateway, upstream):
    gateway, talk = start_gateway(upstream.url, config=""), Anthropic("unlisted").read(30)
    upstream.answer = talk.model_with(10**6)
    talk.send(gateway, claude("first"))
    talk.send(gateway, claude("first", "auto") | {"x-ctxd-limit": '{"is_idle": true}'})
    assert gateway.sessions()[0]["limit"] is None


def said(role, text):
    return {"role": role, "content": text}


@pytest.mark.parametrize(
    ("body", "is_stated"),
    [
        ({"messages": [said("user", "Hi"), said("system", ENVIRONMENT)]}, True),
        ({"system": [{"type": "text", "text": ENVIRONMENT}], "messages": [said("user", "Hi")]}, True),
        ({"instructions": "Be kind.\n<env>\n  Working directory: HERE\n</env>", "input": [said("user", "Hi")]}, True),
        ({"input": [said("user", "<environment_context>\n  <cwd>HERE</cwd>\n</environment_context>")]}, True),
        ({"system": "Current working directory: /\nCurrent working directory: HERE", "messages": [{}]}, True),
        ({"system": "<cwd>\nHERE\n</cwd>", "messages": [said("user", "Hi")]}, True),
        ({"system": "Current working directory: HERE/gone", "messages": [said("user", "Hi")]}, False),
        ({"messages": [said("user", "Current working directory: HERE")]}, False),
        ({"messages": [said("user", "What is <environment_context><cwd>HERE</cwd>?")]}, False),
    ],
)
def test_only_an_agents_own_statement_of_its_folder_counts(home, body, is_stated):
    (folder := home / "my café").mkdir()
    request = read_request(json.dumps(body).replace("HERE", str(folder)).encode())
    assert Opening(request).stated_folder == (str(folder) if is_stated else None)


def test_a_session_begins_in_the_folder_that_it_states_or_else_in_the_gateways(start_gateway, upstream, home):
    gateway, stating, silent = start_gateway(upstream.url), Anthropic(), Anthropic()
    gateway.send(stating.path, stating.body | {"tools": []}, claude("stating"))  # a title comes first
    stating.messages.append(said("system", ENVIRONMENT.replace("HERE", str(home))))
    for talk, headers in ((stating, claude("stating")), (silent, {})):
        upstream.answer = talk.model_with(10**6)
        talk.send(gateway, headers)

    for folder, talk in ((home, stating), (os.getcwd(), silent)):
        assert talk.task in ctxd("handoff", env=gateway.env, cwd=folder).stdout.decode()
    assert {each["session"]: each["program"] for each in gateway.sessions()}["stating"] == "claude"


@pytest.mark.parametrize(("stated", "limit"), [("128", 98_000), ("1,000", 960_000), ("32.768", 26_215)])
def test_cline_is_cut_before_it_would_drop_messages_itself(start_gateway, upstream, stated, limit):
    def status(size):
        usage = f"# Context Window Usage\n1,200 / {size}K tokens used (1%)"
        return f"<environment_details>\n\n{usage}\n\n# Current Mode\nACT MODE\n</environment_details>"

    gateway, talk = start_gateway(upstream.url, config=""), Anthropic("unlisted")
    upstream.answer = talk.model_with(10**6)
    talk.messages[0]["content"] = f"<task>\nWhy does the log have this?\n{status(8)}\n</task>\n{status(stated)}"
    talk.send(gateway)
    state = gateway.sessions()[0]
    assert (state["limit"], state["limit_source"]) == (limit, "agent")
