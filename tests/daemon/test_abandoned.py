"""A hook that gave up on the daemon got nothing from it."""

import json
import signal

from ctxd.client import wire
from tests.harness import ctxd, eventually
from tests.samples import log_of


def test_a_hook_that_timed_out_saved_nothing_and_left_the_warning_for_the_next(daemon):
    def hook(call):
        payload = {"hook_event_name": "session.append", "session_id": "s", "tool_use_id": call, "tool_name": "Bash"}
        sizes = {"call": {"usage": {"input_tokens": 80_000}}, "context_window": {"context_window_size": 100_000}}
        return payload | sizes | {"content": log_of(tag=call)}

    def status():
        return wire.request(str(daemon.socket), {"type": "ctxd.status"}, 60)["status"]

    daemon.process.send_signal(signal.SIGSTOP)
    gave_up = ctxd("hook", "claude", input=json.dumps(hook("first")).encode())
    daemon.process.send_signal(signal.SIGCONT)
    assert (gave_up.stdout, b"in time" in gave_up.stderr) == (b"", True)
    assert "stopped waiting" in eventually(lambda: daemon.logged("fallback"))[0]["reason"]
    eventually(lambda: not status()["signals"])
    assert status()["savings"]["outputs"] == 0

    answer = wire.request(str(daemon.socket), {"type": "ctxd.hook", "agent": "claude", "payload": hook("second")}, 60)
    assert "% full" in answer["reply"]["notice"]
    assert (status()["savings"]["outputs"], len(status()["signals"])) == (1, 1)
