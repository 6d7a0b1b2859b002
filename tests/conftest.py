import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness import Daemon

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Under `nohup` or `&` these are ignored. Children would inherit that, but they do not inherit a handler."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """A scratch HOME with a short path, and none of the user's ctxd settings."""
    scratch = Path(tempfile.mkdtemp(prefix="ctxd-"))
    for name in list(os.environ):
        if name.startswith(("CTXD_", "CONTEXT_MODE_", "XDG_")) and name != "CTXD_TEST_TOOLS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(scratch))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(scratch / "run"))
    yield scratch
    shutil.rmtree(scratch, ignore_errors=True)


@pytest.fixture
def start_daemon(home):
    """Starts real daemons, by default where the scratch HOME's commands look for one."""
    started = []

    def start(config=None, **options):
        started.append(Daemon(home, config, **options))
        return started[-1].start()

    yield start
    for daemon in started:
        daemon.kill()


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()
