"""Outputs and small tools that the store's tests share."""

import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ctxd import paths
from ctxd.config import StoreSettings
from ctxd.store import Store, sessions

BLOCK_MB = 4 / 1024  # what a small original counts as


def kilobyte(number):
    return b"%01023d\n" % number


def log(name, lines=400):
    """A build log that ctxd shortens."""
    steps = "".join(f"step {n} of {name}: compiled module_{n}.c in {n % 97} ms\n" for n in range(lines))
    return steps + f"error: {name} failed to link\n"


def link(text):
    return Path(re.search(r"/\S+/originals/[0-9a-f]{20}", text)[0])


def stored(data, folder=None, **fields):
    """Puts an original where the commands look for one, and returns its ref."""
    with closing(Store(StoreSettings(dir=str(folder or paths.default_store())))) as store:
        return store.put(data, **fields)


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=20)) as sql:
        return sql.execute(statement).fetchall()


def age(store, days):
    run_sql(
        store.index.path, f"UPDATE originals SET used = used - {days * 86400}, copied_at = copied_at - {days * 86400}"
    )
    run_sql(store.index.path, f"UPDATE records SET saved = saved - {days * 86400}")


def end_sessions(store):
    """As if the store had been at work for a day without them."""
    run_sql(store.index.path, f"UPDATE clock SET worked = worked + {sessions.LIVE_S + 1}")


def finish(step):
    """Repeats a step of background work until it says that nothing is waiting."""
    assert any(not step() for _ in range(5000))


def fill(path):
    with path.open("wb", buffering=0) as file, suppress(OSError):
        while file.write(bytes(4096)):
            pass


def on_disk(store):
    return set(os.listdir(store.files.originals))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def aim_at_loopback(monkeypatch, port):
    """An explicit endpoint and dummy keys, so that no other address is ever asked for anything."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
