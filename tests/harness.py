"""A real daemon process, and clients of its socket."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from tests.forked import CTXD

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
TOOLS = Path(os.environ.get("CTXD_TEST_TOOLS") or Path.home() / ".cache" / "ctxd-test-tools")


def ctxd(*args, input=b"", **options):
    return subprocess.run([CTXD, *map(str, args)], input=input, capture_output=True, timeout=120, **options)


def eventually(check, timeout_s=20):
    """The first true value of `check()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def jsonl(*frames):
    return b"".join(json.dumps(frame).encode() + b"\n" for frame in frames)


def exchange(path, data):
    """Send a whole stream and return the whole reply, reading while writing."""
    with socket.socket(socket.AF_UNIX) as conn:
        conn.connect(str(path))
        conn.settimeout(120)

        def send():
            conn.sendall(data)
            conn.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        return b"".join(iter(lambda: conn.recv(1 << 20), b""))


class Connection:
    """One open JSONL connection."""

    def __init__(self, path, **hello):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.settimeout(60)
        self.replies = self.socket.makefile("rb")
        if hello:
            self.socket.sendall(jsonl({"type": "ctxd.hello", **hello}))

    def read(self):
        return json.loads(self.replies.readline())

    def send(self, **frame):
        """The frame as it comes back, and the signals before it."""
        self.socket.sendall(jsonl(frame))
        signals = []
        while (reply := self.read()).get("type") == "ctxd.signal":
            signals.append(reply)
        return reply, signals

    def tier(self, content, **fields):
        return self.send(type="tool_result", content=content, **fields)[0]["content"]

    def usage(self, tokens, **fields):
        return self.send(type="usage", input_tokens=tokens, output_tokens=0, **fields)[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.replies.close()
        self.socket.close()


class Daemon:
    """`ctxd serve`. With a `name` it has a socket, store and config of its own; without, those of `home`."""

    def __init__(self, home, config=None, *, name=None, store=None, env=None, prefix=()):
        folder = home / name if name else home
        self.socket = folder / "run" / "ctxd" / "ctxd.sock"
        self.store = store or folder / ".local" / "state" / "ctxd"
        self.config = folder / ".config" / "ctxd" / "config.toml"
        self.flags = ["--socket", str(self.socket), "--store", str(self.store), "--config", str(self.config)]
        self.command = [*prefix, CTXD, "serve", *self.flags]
        self.env = env or {}
        self.log_file = Path(tempfile.mkdtemp(dir=home)) / "log"
        self.process = None
        if config is not None:
            self.config.parent.mkdir(parents=True, exist_ok=True)
            self.config.write_text(config)

    def start(self):
        with self.log_file.open("ab") as log:
            starts = len(self.logged("started"))
            self.process = subprocess.Popen(self.command, stderr=log, env=os.environ | self.env)
        eventually(lambda: self.process.poll() is not None or len(self.logged("started")) > starts)
        assert self.process.poll() is None, self.log_file.read_text()
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stall(self):
        """Stops it between two writes, so that others can still use its store."""
        with closing(sqlite3.connect(self.store / "index.db", timeout=60)) as database:
            database.execute("BEGIN IMMEDIATE")
            self.process.send_signal(signal.SIGSTOP)

    def restart(self):
        self.kill()
        return self.start()

    def logged(self, event):
        lines = [line for line in self.log_file.read_text().splitlines() if line.startswith("{") and line.endswith("}")]
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]

    def connect(self, **hello):
        return Connection(self.socket, **hello)

    def exchange(self, data):
        return exchange(self.socket, data)
