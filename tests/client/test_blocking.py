"""The blocking client, against a real daemon and against broken ones."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import ctxd
from ctxd import Client, CtxdError, MissingOriginal, paths
from ctxd.adapters.tools import tools_for
from ctxd.refs import ref_of
from tests import harness
from tests.client.mocks import CAUSE, build_log, completion
from tests.harness import ROOT

LOG = build_log()
REF = ref_of(LOG.encode())


def kinds(client):
    return [signal.signal for signal in client.signals()]


def imported_by(code):
    script = f"import sys; before = set(sys.modules); {code}; print(*set(sys.modules) - before)"
    return set(subprocess.check_output([sys.executable, "-S", "-c", script], cwd=ROOT, text=True).split())


def test_the_package_imports_nothing_and_the_client_only_the_standard_library(daemon):
    assert imported_by("import ctxd") == {"ctxd"}
    packages = {name.partition(".")[0] for name in imported_by("from ctxd import Client, Signal; Client().tier('x')")}
    assert packages - sys.stdlib_module_names == {"ctxd"}


def test_only_the_public_names_resolve():
    assert [getattr(ctxd, name).__name__ for name in ctxd.__all__] == ctxd.__all__
    assert not hasattr(ctxd, "Clinet")


def test_an_output_is_tiered_and_fetched_back(daemon):
    client = Client()
    summary = client.tier(LOG + "\ud83d", tool="bash", command="make", exit_code=2)
    assert CAUSE in summary and len(summary) < len(LOG) / 2
    assert client.get(ref_of(LOG.encode() + b"\xed\xa0\xbd")) == LOG + "\ud83d"
    assert client.tier("short") == "short"
    assert client.tier(LOG, tool="read", path=ROOT / "x.py") == LOG


def test_blocks_keep_their_shape(daemon):
    image = {"type": "image", "data": "A" * 5000}
    text, kept = Client().tier([{"type": "text", "text": LOG}, image])
    assert REF in text["text"] and kept == image


@pytest.mark.xdist_group("sdks")
def test_data_is_read_as_json_and_comes_back_as_it_was_or_as_text(daemon):
    from pydantic import BaseModel

    class Report(BaseModel):
        status: str = "failed"
        log: str

    client, rows = Client(), [{"id": number, "type": "file", "name": f"part{number}.c"} for number in range(3000)]
    for small in (None, {"a": 1}, [1, 2], ["a.py"], Report(log="ok"), 7):
        assert client.tier(small) is small
    for large, fields in ((rows, rows), ({"rows": rows},) * 2, (Report(log=LOG), {"status": "failed", "log": LOG})):
        summary = Client().tier(large, tool="query", input={"table": "parts"}, cwd=ROOT)
        assert json.loads(client.get(re.search(r"\b[0-9a-f]{20}\b", summary)[0])) == fields


def test_links_name_the_tool_that_follows_them(daemon):
    client = Client(link_tool="ctxd_get")
    summary, (ctxd_get, ctxd_search) = client.tier(LOG), tools_for(client)
    assert "ctxd_get" in summary and "ctxd get" not in summary
    assert ctxd_get(REF, lines="2:3") == "".join(LOG.splitlines(keepends=True)[1:3])
    assert CAUSE in ctxd_get(REF, grep="quota") and CAUSE in ctxd_search("disk quota")
    assert "useless" in ctxd_get("0" * 20) and ctxd_get(REF, grep="(").startswith("[ctxd:")


def test_a_response_with_no_usage_is_not_an_empty_window(daemon, caplog):
    Client(window=1000).feed({"tokens": 900})
    (session,) = json.loads(harness.ctxd("status", "--json").stdout)["sessions"]
    assert session["percent"] is None and b"no usage" in harness.ctxd("status").stdout
    assert "no token counts" in caplog.text


def test_signals_come_once_and_a_compaction_rearms_them(daemon):
    client = Client("s", model="claude-sonnet-4-6", window=1000)
    client.prompt("Port the parser to Rust")
    for used in (100, 760, 770, 960):
        client.usage(used)
    warn, handoff = client.signals()
    assert (warn.signal, warn.percent, warn.session) == ("warn", 76, "s")
    assert "Port the parser to Rust" in handoff.brief == client.get(handoff.anchor)
    assert client.signals() == []
    client.compacted()
    client.feed(completion("Done with the lexer.", prompt_tokens=800))
    assert kinds(client) == ["warn"]


def test_a_stream_passes_untouched_and_is_counted_even_when_left_early(daemon):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 70_000, "output_tokens": 1}
    events = [
        {"type": "message_start", "message": {"type": "message", "id": "m", "role": "assistant", "usage": usage}},
        *({"type": "content_block_delta", "delta": {"type": "text_delta", "text": word}} for word in "Next: tests"),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5000}},
    ]
    client = Client(window=100_000)
    stream = client.stream(events)
    assert all(next(stream) is event for event in events)
    stream.close()
    assert [signal.used for signal in client.signals()] == [76_000]
    assert "Next: tests" in client.brief()


def test_threads_get_their_own_answers(daemon):
    client, logs = Client(), [build_log(name=f"part{number}") for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        summaries = list(pool.map(client.tier, logs))
    assert all(ref_of(log.encode()) in summary for log, summary in zip(logs, summaries, strict=True))


def test_an_output_over_the_frame_limit_comes_back_whole(start_daemon, caplog):
    start_daemon("[daemon]\nmax_frame_bytes = 65536")
    assert Client().tier(LOG * 200) == LOG * 200
    assert "max_frame_bytes" in caplog.text


def test_an_original_is_read_and_verified_with_no_daemon(start_daemon, home):
    daemon, client = start_daemon(f'[store]\ndir = "{home}/kept"', store=home / "kept"), Client()
    client.tier(LOG)
    with pytest.raises(MissingOriginal, match="useless"):
        client.get("0" * 20)
    daemon.kill()
    file = home / "kept" / paths.ORIGINALS / REF
    assert [client.get(name) for name in (REF, REF[:8].upper(), file, f"file://{file}")] == [LOG] * 4
    file.write_text("changed")
    for name in (REF, "0" * 20, "", "*", daemon.config):
        with pytest.raises(MissingOriginal, match="useless"):
            client.get(name)


def test_a_session_that_never_reported_has_no_brief(daemon):
    with pytest.raises(CtxdError, match="unheard-of"):
        Client("unheard-of").brief()


def test_a_slow_delegate_is_waited_for(start_daemon):
    start_daemon(f"[delegate]\ncommand = {json.dumps(['sh', '-c', 'sleep 3; echo worth the wait'])}")
    assert "worth the wait" in Client().tier(LOG)


def test_inside_the_delegate_it_leaves_the_daemon_alone(daemon, monkeypatch):
    monkeypatch.setenv(paths.IN_DELEGATE, "1")
    assert Client().tier(LOG) == LOG


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="bytes"):
        Client().tier(b"output")
    with pytest.raises(ValueError, match="window"):
        Client(window=0)


def test_with_no_daemon_an_original_comes_from_the_remote(start_daemon, home):
    daemon = start_daemon(f'[store]\nremote = "file://{home}/bucket"')
    Client().tier(LOG)
    assert harness.ctxd("sync").returncode == 0
    daemon.kill()
    shutil.rmtree(daemon.store)
    assert Client().get(f"/another/host/originals/{REF}") == LOG
