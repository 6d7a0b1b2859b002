"""The calls that differ from one operating system to another. Every hook imports this, so it imports little."""

import os
import socket
import sys
from collections.abc import Callable

_MAX_ADDRESS_BYTES = 107 if sys.platform == "linux" else 103
_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES = 0, 1, 76  # from <sys/un.h> and <sys/ucred.h> of macOS
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9
_FEW_FILES = 8
_SYNCING_THREADS = 16
_LITTLE_UNWRITTEN_KB = 32_000


def attach(conn: socket.socket, path: str, *, bind: bool = False) -> None:
    """Connect or bind, also to a path longer than a socket address can hold."""
    action = conn.bind if bind else conn.connect
    folder, name = os.path.split(path)
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        action(path)
    elif sys.platform == "linux":
        descriptor = os.open(folder, os.O_PATH)
        try:
            action(f"/proc/self/fd/{descriptor}/{name}")
        finally:
            os.close(descriptor)
    else:
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as short:  # $TMPDIR is itself long on macOS
            os.symlink(os.path.abspath(folder), f"{short}/to")
            action(f"{short}/to/{name}")


def peer_uid(conn: socket.socket) -> int:
    if sys.platform == "linux":
        credentials = conn.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)  # pid, uid, gid
    else:
        credentials = conn.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES)  # version, uid, groups
    return int.from_bytes(credentials[4:8], sys.byteorder)


def peer_pid(conn: socket.socket) -> int:
    """0 where it is not known."""
    if sys.platform == "linux":
        return int.from_bytes(conn.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], sys.byteorder)
    return 0


def dying_with_this_process() -> Callable[[], None] | None:
    """A `preexec_fn` after which the child is killed if this process is. Only Linux offers that."""
    if sys.platform == "linux":
        import ctypes

        prctl = ctypes.CDLL(None).prctl
        return lambda: prctl(_PR_SET_PDEATHSIG, _SIGKILL)
    return None


def sync_files(paths: list[str]) -> None:
    """Makes files of one file system outlast a power cut, without waiting for the disk once for each."""
    if len(paths) <= _FEW_FILES:
        _sync_each(paths)
    elif not _sync_file_system(paths[0]):
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_SYNCING_THREADS) as pool:
            list(pool.map(_sync_each, [paths[first::_SYNCING_THREADS] for first in range(_SYNCING_THREADS)]))


def _sync_each(paths: list[str]) -> None:
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            os.fsync(file)
            if sys.platform == "darwin" and path == paths[-1]:  # its fsync leaves the data in the drive's cache
                import fcntl
                from contextlib import suppress

                with suppress(OSError):  # not every file system has it
                    fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def _sync_file_system(path: str) -> bool:
    """The quickest way, unless other programs have much unwritten, which it would wait for too."""
    if sys.platform == "linux":
        import ctypes
        from contextlib import suppress

        with suppress(OSError), open("/proc/meminfo") as memory, open(path, "rb", buffering=0) as file:
            unwritten_kb = sum(int(line.split()[1]) for line in memory if line.startswith(("Dirty:", "Writeback:")))
            return unwritten_kb < _LITTLE_UNWRITTEN_KB and ctypes.CDLL(None).syncfs(file.fileno()) == 0
    return False
