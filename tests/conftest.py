import gc
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from tests import forked
from tests.harness import Daemon

_IN_MEMORY = "/dev/shm"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    _let_children_hear_signals()
    for name in forked.UNLIKE_A_USERS:
        os.environ.pop(name, None)
    sys.dont_write_bytecode = False
    gc.set_threshold(50_000)  # by default a third of an SDK's import goes in collections that free nothing


def pytest_xdist_auto_num_workers(config):
    """The plain tests often wait for a deadline, so they share cores. The marked ones need a core each."""
    return min(2 * (os.cpu_count() or 1), 8) if _is_plain(config) else None


def _is_plain(config):
    return config.option.markexpr in config.getini("addopts")


def pytest_collection_modifyitems(config, items):
    """A test that needs minutes starts first. Left to the end, it would run while the other workers stand idle."""
    if not _is_plain(config):
        items.sort(key=lambda item: not item.get_closest_marker("timeout"))


def pytest_collection_finish():
    gc.freeze()


def _let_children_hear_signals():
    """Under `nohup` or `&` these are ignored. Children would inherit that, but they do not inherit a handler."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def forked_starts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess, "Popen", forked.Popen)
        yield


@pytest.fixture
def cold_starts(monkeypatch):
    """For a test of ctxd's imports, memory or seed for hashing. Name it before any fixture that starts ctxd."""
    monkeypatch.setattr(subprocess, "Popen", forked.ColdPopen)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@cache
def _folder_in_memory():
    """Syncing to a disk is half of what storing a text costs. Containers often allow little here, and no programs."""
    with suppress(OSError):
        system = os.statvfs(_IN_MEMORY)
        if system.f_bavail * system.f_frsize > 2**31 and not system.f_flag & (os.ST_NOEXEC | os.ST_RDONLY):
            return _IN_MEMORY
    return None


@pytest.fixture(autouse=True)
def home(pytestconfig, monkeypatch):
    """A scratch HOME with a short path, and none of the user's ctxd settings."""
    scratch = Path(tempfile.mkdtemp(prefix="ctxd-", dir=_folder_in_memory() if _is_plain(pytestconfig) else None))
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


@pytest.fixture
def small_disk(home):
    (disk := home / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
