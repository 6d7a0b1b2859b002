"""The listening socket: systemd's, or one that this daemon binds and removes."""

import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ctxd.errors import CtxdError
from ctxd.system import attach

_BACKLOG = 4096


class Listener:
    """Keeps a socket at its path for as long as no other daemon takes the path."""

    def __init__(self, path: str, inherited: socket.socket | None) -> None:
        self.inherited = inherited is not None
        self.path = os.fsdecode(inherited.getsockname()) if inherited else path
        self._held = ExitStack()
        self._listen_on(inherited or self._held.enter_context(_bound(path)))

    def in_place(self) -> bool:
        return self.path.startswith("\0") or (self._file is not None and self._file == _file_at(self.path))

    def bind_again(self) -> None:
        """After the socket's file was deleted. Raises CtxdError if it was replaced by another daemon's."""
        self.close()
        self._listen_on(self._held.enter_context(_bound(self.path)))
        self.inherited = False

    def close(self) -> None:
        self._held.close()

    def _listen_on(self, listening: socket.socket) -> None:
        listening.setblocking(False)
        self.socket, self._file = listening, _file_at(self.path)


def _file_at(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino


@contextmanager
def _bound(path: str) -> Iterator[socket.socket]:
    """Refuses a second daemon, and reclaims the socket of a dead one. The caller's umask keeps it private."""
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        lock = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise CtxdError(f"cannot listen at {path}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _taken(path) from None
        _remove_if_stale(path)
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                attach(listener, path, bind=True)
            except OSError as error:
                raise CtxdError(f"cannot listen at {path}: {error.strerror or error}") from None
            os.chmod(path, 0o600)
            ours = _file_at(path)
            listener.listen(_BACKLOG)
            try:
                yield listener
            finally:
                with suppress(OSError):
                    if _file_at(path) == ours:
                        os.unlink(path)
    finally:
        os.close(lock)


def _remove_if_stale(path: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise CtxdError(f"{path} exists and is not a socket; move it away, or choose another --socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            attach(probe, path)
        except ConnectionRefusedError:
            os.unlink(path)
            return
        except (BlockingIOError, TimeoutError):
            pass
    raise _taken(path)  # systemd listens for a daemon without holding the lock


def _taken(path: str) -> CtxdError:
    return CtxdError(f"another daemon is already running at {path}; stop it, or choose another --socket")
