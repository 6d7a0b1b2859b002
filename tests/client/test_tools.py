"""`ctxd_get` and `ctxd_search` reach one conversation's texts: the bound client's, or that of the one that asks."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import pytest

from ctxd import Client
from ctxd.adapters.tools import ctxd_get, ctxd_search, tools_for
from ctxd.client import askers
from ctxd.refs import ref_of
from tests.client.mocks import build_log, completion
from tests.harness import ROOT

NAMES = ["ADA", "BEN", "CY"]


@pytest.fixture(autouse=True)
def a_program_of_its_own(daemon):
    askers._askers.clear()


def secret(name):
    return f"{build_log()}the owner is {name}\n"


def owners(text):
    return "refused" if "tools_for(client)" in text else re.findall(r"owner is (\w+)", text)


def calling(tool, **arguments):
    answer = completion(None)
    function = {"name": tool, "arguments": json.dumps(arguments)}
    answer["choices"][0]["message"]["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
    return answer


def knowing(name):
    client = Client(link_tool="ctxd_get")
    client.tier(secret(name))
    return client


def answer(client, response):
    client.call(lambda _: response, [{"role": "user", "content": "Who is it?"}])


def elsewhere(tool, *arguments):
    return Context().run(tool, *arguments)


def test_bound_tools_open_only_their_own_texts(daemon):
    ada, ben = knowing("ADA"), knowing("BEN")
    ref = ref_of(secret("ADA").encode())
    names = [ref, ref[:4], str(daemon.store / "originals" / ref)]
    for client, found in ((ada, ["ADA"]), (ben, [])):
        assert [owners(tools_for(client)[0](name, grep="owner")) for name in names] == [found] * 3
    assert owners(elsewhere(tools_for(ada)[1], "owner")) == ["ADA"]


def test_with_one_client_the_plain_tools_work_from_anywhere():
    knowing("ADA")
    assert owners(elsewhere(ctxd_search, "owner")) == ["ADA"]
    assert owners(elsewhere(ctxd_get, ref_of(secret("ADA").encode()))) == ["ADA"]


def test_with_no_client_they_refuse():
    knowing("ADA")
    code = "from ctxd.adapters.tools import ctxd_search; print(ctxd_search('owner'))"
    assert owners(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)) == "refused"


def test_clients_that_are_used_in_turn():
    for name in NAMES * 2:
        client = Client(name)
        client.tier(secret(name))
        answer(client, calling("ctxd_search", query="owner"))
        assert owners(ctxd_search("owner")) == [name]
        answer(client, calling("shell", command="make"))
    assert owners(ctxd_get(ref_of(secret("ADA").encode()))) in ([], "refused")


def test_a_client_for_each_thread():
    clients, together = {name: Client() for name in NAMES}, threading.Barrier(len(NAMES))

    def converse(name):
        clients[name].tier(secret(name))
        answer(clients[name], calling("ctxd_search", query=f"owner {name}"))
        together.wait(60)
        return owners(ctxd_search(f"owner {name}"))

    with ThreadPoolExecutor(len(NAMES)) as pool:
        assert list(pool.map(converse, NAMES)) == [[name] for name in NAMES]


def test_a_forked_worker_does_not_serve_the_client_that_it_inherited():
    knowing("ADA")
    if not (child := os.fork()):
        os._exit(owners(ctxd_search("owner")) != "refused")
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("run", [lambda tool, query: tool(query), elsewhere])
def test_answers_that_are_gathered_first_are_told_apart_by_their_calls_or_refused(run):
    ada, ben = knowing("ADA"), knowing("BEN")
    answer(ada, calling("ctxd_search", query="the owner"))
    answer(ben, calling("ctxd_search", query="owner is"))
    assert [owners(run(ctxd_search, query)) for query in ("the owner", "owner is")] == [["ADA"], ["BEN"]]
    for client in (ada, ben):
        answer(client, calling("ctxd_search", query="owner"))
    assert owners(run(ctxd_search, "owner")) == "refused"


def test_a_call_is_not_forgotten_with_its_client():
    answer(knowing("ADA"), calling("ctxd_search", query="owner"))
    ben = knowing("BEN")
    assert owners(ctxd_search("owner")) == "refused" and owners(tools_for(ben)[1]("owner")) == ["BEN"]


@pytest.mark.parametrize(("first_delta", "found"), [({"content": "Done"}, ["BEN"]), (None, "refused")])
def test_a_long_stream_shows_whether_its_model_is_waiting_for_a_tool(first_delta, found):
    call = {"tool_calls": [{"index": 0, "function": {"name": "ctxd_search", "arguments": ""}}]}
    deltas = [*[{"content": "."}] * 9, first_delta or call, *[{"content": "."}] * 99]
    chunks = [{"object": "chat.completion.chunk", "choices": [{"delta": delta}]} for delta in deltas]
    ada = knowing("ADA")
    list(ada.stream([*chunks, completion("") | {"object": "chat.completion.chunk", "choices": []}]))
    knowing("BEN")
    assert owners(ctxd_search("owner")) == found


def test_clients_whose_answers_are_never_seen_are_not_told_apart_by_their_threads():
    ada, ben = Client(), Client()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ada.tier, secret("ADA")).result()
        assert owners(pool.submit(ctxd_search, "owner").result()) == "refused"
    assert owners(tools_for(ben)[1]("owner")) == []
