"""A store in the temporary folder, for `ctxd run` in a sandbox that lets it neither reach the daemon nor write."""

import os
import stat
from contextlib import suppress

from ctxd.refs import ref_of


def existing(store_dir: str) -> str | None:
    """The standby of this store, if there is one that no other user could have made or read."""
    folder = _folder(store_dir)
    with suppress(OSError):
        found = os.lstat(folder)
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077:
            return folder
    return None


def writable(store_dir: str) -> str:
    """The store itself, unless only its standby can be written."""
    nearest = store_dir
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if os.access(nearest, os.W_OK):
        return store_dir
    with suppress(OSError):
        os.mkdir(_folder(store_dir), 0o700)
    return existing(store_dir) or store_dir


def _folder(store_dir: str) -> str:
    temporary = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
    return os.path.join(temporary, f"ctxd-{ref_of(os.fsencode(store_dir))[:8]}")
