"""The settings to start with when systemd starts the daemon and the config file is bad.

To exit would have systemd start it again without end, while every hook waited in the socket's backlog.
"""

import hashlib
import os
import select
import signal
import socket
from contextlib import suppress
from pathlib import Path

from ctxd import paths
from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.daemon.systemd import Manager
from ctxd.errors import ConfigError
from ctxd.logs import log
from ctxd.store import remote

_POLL_S = 0.25


def usable(sources: Sources, content: bytes) -> Config:
    """The settings in `content`, if the daemon can run with them. Raises ConfigError."""
    config = sources.build(content)
    remote.check_available(config.store)
    return config


def keep(sources: Sources, content: bytes) -> None:
    """Saves a good config file for a later start."""
    copy = _copy_of(sources)
    with suppress(OSError):
        copy.parent.mkdir(0o700, parents=True, exist_ok=True)
        copy.with_suffix(".new").write_bytes(content)
        copy.with_suffix(".new").replace(copy)


def first_good(sources: Sources, listening: socket.socket, manager: Manager) -> bytes:
    """The config file if it is good, or else its last good copy. With neither, clients are turned away until it is.

    The defaults will not do: they may name another store, or shorten what the user's rules protect.
    """
    problem = None
    while True:
        try:
            usable(sources, content := sources.read())
            return content
        except ConfigError as error:
            with suppress(OSError, ConfigError):
                usable(sources, content := _copy_of(sources).read_bytes())
                return content
            if str(error) != problem:
                log.error("config_refused", reason=str(error), meanwhile="outputs pass unchanged")
            problem = str(error)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload has nothing to add
        manager.notify("READY=1\nWATCHDOG=1")
        if select.select([listening], [], [], _POLL_S)[0]:
            listening.accept()[0].close()


def _copy_of(sources: Sources) -> Path:
    name = hashlib.sha256(os.fsencode(sources.file)).hexdigest()[:16]
    return Path(f"{paths.default_store()}-run", f"last-good-{name}.toml")
