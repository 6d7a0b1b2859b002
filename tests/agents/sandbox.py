"""Runs a real agent with an empty environment, in a scratch HOME, where only the mock model can be reached."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from tests.agents.model import Model
from tests.harness import CTXD, TOOLS

PORT = 8999
URL = f"http://127.0.0.1:{PORT}"
PROGRAMS = TOOLS / "agents" / "node_modules" / ".bin"
TIMEOUT_S = 200


@dataclass
class Run:
    code: int
    output: str
    requests: list
    side_requests: list
    refused: list
    notes_requests: list

    @property
    def summary_requests(self):
        return [request for request in (*self.side_requests, *self.refused) if request.asks_for_summary]


def run_isolated(home, command, environment, script, stdin=subprocess.DEVNULL, window=None):
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        streams = {"stdin": stdin, "stdout": output, "stderr": output}
        with (
            isolated(home, installed(command), environment, script, window, **streams) as (agent, model),
            contextlib.suppress(subprocess.TimeoutExpired),
        ):
            agent.wait(TIMEOUT_S)
        output.seek(0)
        seen = model.requests, model.side_requests, model.refused, model.notes_requests
        return Run(agent.returncode, output.read(), *seen)


def installed(command):
    program = PROGRAMS / command[0]
    assert program.exists(), f"{program} is missing; run .ci/install-agents"
    return [program, *command[1:]]


@contextlib.contextmanager
def isolated(home, command, environment, script, window, **streams):
    """The running process, and the model that serves it."""
    ours, theirs = socket.socketpair()
    unshare = [shutil.which("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    isolate = [sys.executable, "-I", Path(__file__).with_name("isolate.py"), theirs.fileno(), PORT]
    with theirs:
        process = subprocess.Popen(
            [*unshare, *map(str, [*isolate, json.dumps(bare_environment(home) | environment), *command])],
            cwd=home / "project",
            env={},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            **streams,
        )
    try:
        with ours:
            listeners = socket.recv_fds(ours, 1, 1)[1]
        assert listeners, "could not make a network namespace"
        with Model(socket.socket(fileno=listeners[0]), script, window) as model:
            threading.Thread(target=model.serve_forever, args=[0.05], daemon=True).start()
            try:
                yield process, model
            finally:
                model.shutdown()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def bare_environment(home):
    """The PATH starts with node and ctxd alone, so that no other copy of an agent comes along with them."""
    for folder in ("bin", "tmp"):
        (home / folder).mkdir(exist_ok=True)
    for name, target in (("node", shutil.which("node")), ("ctxd", CTXD)):
        if not (home / "bin" / name).exists():
            (home / "bin" / name).symlink_to(target)
    return {
        "HOME": str(home),
        "PATH": f"{home}/bin:/usr/bin:/bin",
        "SHELL": "/bin/bash",
        "TMPDIR": str(home / "tmp"),
        "XDG_RUNTIME_DIR": str(home / "run"),
    }
