"""The user's files as they will be. Nothing touches the disk until `commit`, which writes all or none."""

import contextlib
import os
import stat
import tempfile

from ctxd.errors import CtxdError

MAX_FILE_BYTES = 4 * 2**20


class Draft:
    def __init__(self) -> None:
        self._on_disk: dict[str, str | None] = {}
        self._planned: dict[str, str | None] = {}

    def read(self, path: str) -> str | None:
        """None when there is no such file."""
        return self._planned[path] if path in self._planned else self.on_disk(path)

    def on_disk(self, path: str) -> str | None:
        if path not in self._on_disk:
            self._on_disk[path] = _read(path)
        return self._on_disk[path]

    def write(self, path: str, text: str | None) -> None:
        """None deletes the file."""
        self.on_disk(path)
        self._planned[path] = text

    def changes(self, path: str) -> bool:
        return self.read(path) != self.on_disk(path)

    def commit(self) -> None:
        # Deletions go last, so that a backup outlives the file that it restores.
        changed = sorted(filter(self.changes, self._planned), key=lambda path: self._planned[path] is None)
        for done, path in enumerate(changed):
            try:
                _write(path, self._planned[path])
            except OSError as error:
                for written in reversed(changed[:done]):
                    with contextlib.suppress(OSError):
                        _write(written, self._on_disk[written])
                raise CtxdError(f"cannot write {path} ({error.strerror}); nothing was changed") from None


def _read(path: str) -> str | None:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            raise CtxdError(f"{path} is not a file of at most {MAX_FILE_BYTES:,} bytes; nothing was changed")
        with open(path, encoding="utf-8", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise CtxdError(f"{path} is not UTF-8; save it as UTF-8 and try again") from None
    except OSError as error:
        raise CtxdError(f"cannot read {path} ({error.strerror}); nothing was changed") from None


def _write(path: str, text: str | None) -> None:
    """Replaces the file in one step, through any symlink, and keeps its mode and owner. A new one is private."""
    path = os.path.realpath(path)
    if text is None:
        os.unlink(path)
        return
    _make_folder(os.path.dirname(path))
    fd, temporary = tempfile.mkstemp(prefix=".ctxd-", dir=os.path.dirname(path))
    try:
        with open(fd, "w", encoding="utf-8", newline="") as file:
            with contextlib.suppress(FileNotFoundError):
                os.close(os.open(path, os.O_WRONLY))  # a rename would get round a read-only file
                status = os.stat(path)
                os.fchmod(fd, stat.S_IMODE(status.st_mode))
                with contextlib.suppress(PermissionError):
                    os.fchown(fd, status.st_uid, status.st_gid)
            file.write(text)
            file.flush()
            os.fsync(fd)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def missing_folders(path: str) -> list[str]:
    """The folders that writing this file would make, deepest first."""
    folder = os.path.dirname(path)
    return [] if os.path.lexists(folder) else [folder, *missing_folders(folder)]


def _make_folder(folder: str) -> None:
    for missing in reversed(missing_folders(os.path.join(folder, "file"))):
        os.mkdir(missing, 0o700)
