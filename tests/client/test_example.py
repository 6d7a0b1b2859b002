"""Runs the example agent in docs/own-agent.md as it is printed."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.client.mocks import completion, endpoint
from tests.harness import ROOT, ctxd
from tests.llama import MODEL, llama_server

WINDOW = 512


def run_agent(url, *requests, window=WINDOW):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-agent.md").read_text(), re.DOTALL)[1]
    return subprocess.run(
        [sys.executable, "-c", f"import gc; gc.disable()\n{code}", f"{url}/v1", MODEL, str(window)],
        input="".join(f"{request}\n" for request in requests),
        env=os.environ | {"OPENAI_API_KEY": "dummy"},
        capture_output=True,
        text=True,
    )


def signals(daemon):
    return [(entry["signal"], entry["reason"]) for entry in daemon.logged("signal")]


def filler(tokens):
    return " apple" * tokens


@pytest.fixture(scope="module")
def llama():
    with llama_server(WINDOW) as url:
        yield url


def test_the_model_gets_a_summary_of_its_command(daemon):
    command = "seq 20000; echo 'error: out of numbers' >&2; exit 1"
    calling = completion(None)
    function = {"name": "shell", "arguments": json.dumps({"command": command})}
    calling["choices"][0]["message"]["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
    answers = iter([calling, completion("It ran out.")])
    with endpoint(lambda request: request.reply(next(answers))) as server:
        assert run_agent(server.url, "Count.").stdout == "It ran out.\n"
    result = server.requests[1].body["messages"][-1]["content"]
    assert "error: out of numbers" in result and len(result) < 6144


def test_long_requests_leave_room_to_answer(daemon):
    """The opening request stays, and so does the latest. The brief must then quote less of the others."""

    def answer(request):
        texts = (message["content"] for message in request.body["messages"])
        tokens = sum(5 + len(re.findall(r"[A-Za-z]{1,7}|\S|\n", text)) for text in texts)
        sizes.append(tokens)
        request.reply(completion("OK.", tokens))

    sizes = []
    with endpoint(answer) as server:
        done = run_agent(server.url, *(f"Note {number}:{filler(256)}" for number in range(8)), window=1024)
    assert done.returncode == 0 and len(sizes) == 8 and max(sizes) < 0.9 * 1024


@pytest.mark.model
@pytest.mark.timeout(900)
def test_it_runs_for_ten_windows(daemon, llama):
    notes = [f"Note {number}:{filler(WINDOW // 3 + 1)}. Say OK." for number in range(30)]
    done = run_agent(llama, "Keep my notes.", *notes)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("[cut]") >= 10 and "[stop]" not in done.stderr
    assert "Note 0:" in ctxd("search", "Note 0:").stdout.decode()


@pytest.mark.model
def test_a_prompt_of_two_windows_is_answered_from_an_excerpt(daemon, llama):
    done = run_agent(llama, filler(2 * WINDOW))
    assert done.returncode == 0 and signals(daemon)[0] == ("cut", "threshold"), done.stderr


def test_a_long_first_request_is_linked_since_the_client_cannot_see_that_the_model_has_a_shell(daemon):
    with endpoint(lambda request: request.reply(completion("OK.", 500))) as server:
        assert run_agent(server.url, filler(4096), window=2048).returncode == 0
    assert "ctxd get" in server.requests[0].body["messages"][-1]["content"]
