"""L2 as an agent sees it, through a real daemon."""

import json
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from ctxd.config import DelegateSettings
from ctxd.engine.delegate import FAILURES_BEFORE_REST, SELECTION_BYTES, Delegate
from tests.client.mocks import CAUSE, build_log, completion, endpoint
from tests.harness import CTXD, eventually
from tests.llama import MODEL, llama_server


def config(**settings):
    return "[delegate]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def tier(daemon, output, **fields):
    with daemon.connect() as conn:
        return conn.tier(output, tool="bash", command="make all", exit_code=2, **fields)


def test_notes_are_added_and_asked_for_once(start_daemon):
    with endpoint(lambda request: request.reply(completion("The ledger's disk is full."))) as server:
        daemon = start_daemon(config(url=server.url))
        with daemon.connect(session="s") as conn:
            conn.send(type="prompt", content="Get the nightly build green")
        summary = tier(daemon, build_log(20_000), session="s")
        assert tier(daemon.restart(), build_log(20_000), session="s") == summary
    assert "The ledger's disk is full." in summary and CAUSE in summary
    [request] = server.requests
    prompt = request.body["messages"][0]["content"]
    assert all(part in prompt for part in ("Get the nightly build green", "make all", CAUSE))
    assert len(prompt.encode()) < SELECTION_BYTES + 2000


def test_notes_written_for_one_task_never_reach_another(start_daemon):
    daemon = start_daemon(config(command=["grep", "-o", "task is: .*"]))
    for task in ("Free some disk", "Count the steps"):
        with daemon.connect(session=task) as conn:
            conn.send(type="prompt", content=task)
        assert f"task is: {task}" in tier(daemon, build_log(20_000), session=task)


@pytest.mark.parametrize("command", [["false"], ["true"], ["yes"], ["sleep", "300"]])
def test_any_failure_gives_the_l1_summary(start_daemon, home, command):
    failing = start_daemon(config(command=command, timeout_s=0.5), name="failing", store=home / "store")
    summary = tier(failing, build_log())
    assert summary == tier(start_daemon(name="plain", store=home / "store"), build_log()) != build_log()
    assert [entry["notes"] for entry in failing.logged("tiered")] == [False]
    assert len(failing.logged("delegate_failed")) == 1


def test_an_output_that_got_no_notes_keeps_its_text_until_the_settings_change(start_daemon, home):
    command = ["cat", str(home / "notes")]
    daemon = start_daemon(config(command=command))
    first = tier(daemon, build_log())
    (home / "notes").write_text("The disk is full.")
    assert tier(daemon, build_log()) == first
    assert "The disk is full." in tier(daemon, build_log(900))
    daemon.config.write_text(config(command=command, timeout_s=20))
    assert "The disk is full." in tier(daemon.restart(), build_log())


def test_a_failing_endpoint_is_rested_and_the_log_keeps_no_secret(start_daemon):
    with endpoint(lambda request: request.reply([request.body, request.headers["authorization"]], 500)) as server:
        daemon = start_daemon(config(url=server.url, api_key_env="NOTES_KEY"), env={"NOTES_KEY": "hunter2"})
        assert all(CAUSE in tier(daemon, build_log(600 + number)) for number in range(FAILURES_BEFORE_REST + 2))
    assert len(server.requests) == FAILURES_BEFORE_REST
    assert "hunter2" not in daemon.log_file.read_text() and CAUSE not in daemon.log_file.read_text()


def test_a_slow_delegate_delays_only_its_own_connection(start_daemon, home):
    script = f"touch {home}/asked; until [ -e {home}/go ]; do sleep 0.02; done; echo at last"
    daemon = start_daemon(config(command=["sh", "-c", script], timeout_s=100))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(tier, daemon, build_log())
        eventually((home / "asked").exists)
        assert len(tier(daemon, build_log(200))) < len(build_log(200)) and not slow.done()
        (home / "go").touch()
        assert "at last" in slow.result()


def test_a_delegate_that_uses_ctxd_does_not_recurse(start_daemon, home):
    (home / "log").write_text(build_log(900))
    script = f"echo asked >> {home}/calls; {CTXD} run -- cat {home}/log | wc -l; {CTXD} run -- seq 9000 | wc -l"
    daemon = start_daemon(config(command=["sh", "-c", script], timeout_s=60))
    assert "9000" in tier(daemon, build_log())
    assert (home / "calls").read_text() == "asked\n"


def test_no_http_client_is_loaded_until_an_endpoint_is_asked(cold_starts, start_daemon):
    daemon = start_daemon(config(command=["echo", "noted"]), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "noted" in tier(daemon, build_log())
    imports = daemon.log_file.read_text()
    assert "ctxd.engine.delegate" in imports and "aiohttp" not in imports


@pytest.mark.model
def test_a_real_model_adds_notes_and_loses_no_line_and_its_overflow_teaches_its_window(start_daemon, home):
    windows = []

    async def prompt_within(window):
        windows.append(window)
        return "The build is green. " * 2000 if window > 5120 else "What is the capital of France? Answer in one word."

    output = build_log(55)  # with little room for notes, as a CPU writes them slowly
    tiers = "[tiers]\nl1_bytes = 1024"
    plain = tier(start_daemon(tiers, name="plain", store=home / "store"), output)
    with llama_server(window=5120) as url:
        settings = config(url=url, model=MODEL, timeout_s=120) + tiers
        daemon = start_daemon(settings, name="noted", store=home / "store")
        with daemon.connect() as conn:
            conn.socket.settimeout(150)
            summary = conn.tier(output, tool="bash", command="make all", exit_code=2)
        written = anyio.run(Delegate().take_notes, DelegateSettings(url=url), prompt_within, None)
    assert windows == [32768, 5120] and "Paris" in written.text and 20 < written.input_tokens < 100
    assert [entry["reason"] for entry in daemon.logged("delegate_failed")] == []
    assert set(plain.splitlines()) < set(summary.splitlines())
    assert len(summary.encode()) <= 6 * 1024
