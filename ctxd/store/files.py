"""The store's plain files. An original is written once: temporary file, fsync, rename, fsync of the folder."""

import errno
import glob
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ctxd import system
from ctxd.errors import StoreError
from ctxd.paths import EDITS, ORIGINALS
from ctxd.refs import REF_PATTERN

MAX_ORIGINAL_BYTES = 2**30
ABANDONED_AFTER_S = 600  # no write takes this long, so an older temporary file is a crash's
_RESERVE_BYTES = 64 * 2**20

is_ref = re.compile(REF_PATTERN).fullmatch


@contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot {action}: {error.strerror or error}") from None


def make_private_folder(path: str) -> None:
    try:
        os.mkdir(path, 0o700)
    except FileNotFoundError:
        make_private_folder(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
    except FileExistsError:
        # An empty folder was made for us. One that holds other things is not ours to close.
        mode = stat.S_IMODE(os.stat(path).st_mode)
        if mode & 0o077 and not mode & stat.S_ISVTX and not os.listdir(path):
            with suppress(PermissionError):
                os.chmod(path, mode & 0o700)
        return
    sync_folder(os.path.dirname(path))


def sync_folder(path: str) -> None:
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(folder)


def read_file(path: str, start: int = 0, count: int = MAX_ORIGINAL_BYTES) -> bytes | None:
    """Part or all of a regular file; None if there is none. A pipe or a device at the path is never waited for."""
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            return None
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(max(0, min(count, found.st_size - start)))
    except (FileNotFoundError, NotADirectoryError):
        return None


def remove(path: str) -> None:
    with suppress(FileNotFoundError, IsADirectoryError):
        os.unlink(path)


def append(path: str, data: bytes, *, create: bool = False) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | (os.O_CREAT | os.O_EXCL if create else 0), 0o600)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)


def write_whole(path: str, data: bytes) -> None:
    """A private file that is on the disk when this returns, and is never seen half written."""
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        append(temporary, data, create=True)
        system.sync_files([temporary])
        os.replace(temporary, path)
    finally:
        remove(temporary)
    sync_folder(os.path.dirname(path))


class Files:
    def __init__(self, root: str) -> None:
        self.root = root
        self.originals = os.path.join(root, ORIGINALS)
        self.incoming = os.path.join(root, "incoming")
        self.damaged = os.path.join(root, "damaged")
        self.running = os.path.join(root, "running")
        self.edits = os.path.join(root, EDITS)
        self.projects = os.path.join(root, "projects")
        self.generation = os.path.join(root, "generation")

    def path(self, ref: str) -> str:
        return f"{self.originals}/{ref}"

    def has(self, ref: str) -> bool:
        """Raises OSError rather than call an original missing when its folder cannot be entered."""
        try:
            return bool(is_ref(ref)) and stat.S_ISREG(os.stat(self.path(ref)).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def holds(self, ref: str, data: bytes) -> bool:
        try:
            return read_file(self.path(ref), count=len(data) + 1) == data
        except OSError:
            return False

    def overhead_bytes(self) -> int:
        """What the store takes on the disk besides its originals."""
        total = 0
        for name in (ORIGINALS, "index.db", "index.db-wal", "search.db", "search.db-wal"):
            with suppress(FileNotFoundError):
                total += os.stat(os.path.join(self.root, name)).st_size
        return total

    def is_nearly_full(self) -> bool:
        """Whether the disk has only the room left that originals and the index may need."""
        disk = os.statvfs(self.root)
        return disk.f_bavail * disk.f_frsize < min(_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 4)

    def refs(self) -> Iterator[str]:
        return (entry.name for entry in _ours(self.originals) if entry.is_file())

    @contextmanager
    def staged(self, contents: Sequence[bytes]) -> Iterator[list[str]]:
        """Synced temporary files, each removed afterwards unless it has been moved."""
        batch = os.urandom(6).hex()
        paths = [f"{self.incoming}/{batch}{number:08x}" for number in range(len(contents))]
        try:
            if paths and not os.path.isdir(self.incoming):
                make_private_folder(self.incoming)
            for path, data in zip(paths, contents, strict=True):
                append(path, data, create=True)
            system.sync_files(paths)
            yield paths
        finally:
            for entry in _ours(self.incoming) if paths else ():
                if entry.name.startswith(batch):
                    remove(entry.path)

    def probe(self) -> None:
        """Waits for the disk as storing an original does, but brings back no store that was deleted."""
        if os.path.isdir(self.incoming):
            with self.staged([b"probe"]):
                sync_folder(self.incoming)

    def place(self, staged: str, ref: str) -> None:
        _move(staged, self.originals, ref)

    def set_aside(self, ref: str) -> None:
        """Moves a damaged original out of the way of links, keeping whatever is left of it."""
        os.utime(_move(self.path(ref), self.damaged, ref))

    def clear_leftovers(self, max_age_s: float) -> None:
        for folder, age_s in ((self.incoming, ABANDONED_AFTER_S), (self.damaged, max_age_s), (self.running, max_age_s)):
            for entry in _ours(folder):
                with suppress(FileNotFoundError):
                    if entry.stat().st_mtime < time.time() - age_s:
                        remove(entry.path)

    def trim_running(self, most_bytes: int) -> None:
        """Keeps those last written to."""
        with suppress(FileNotFoundError):  # another process is at it
            for entry in sorted(_ours(self.running), key=lambda entry: -entry.stat().st_mtime):
                most_bytes -= entry.stat().st_size
                if most_bytes < 0:
                    remove(entry.path)

    def everything(self) -> list[str]:
        """The path of every file here that holds an output."""
        return paths_in(self.originals, self.incoming, self.damaged, self.running) + self.edits_of()

    def edits_of(self, name: str = "") -> list[str]:
        """The paths of one session's edits or of all, with any temporary copy that a killed writer has left."""
        found = glob.glob(f"{name}*", root_dir=self.edits)
        return [f"{self.edits}/{each}" for each in found if is_ref(each.partition(".")[0])]

    def new_generation(self) -> None:
        """Has every process drop what it holds of the store in memory."""
        write_whole(self.generation, os.urandom(8).hex().encode())


def paths_in(*folders: str) -> list[str]:
    return [entry.path for folder in folders for entry in _ours(folder)]


def _ours(folder: str) -> Iterator[os.DirEntry[str]]:
    """Whatever else someone keeps in the store's folders is never counted, moved or removed."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if is_ref(entry.name))


def _move(source: str, folder: str, name: str) -> str:
    target = f"{folder}/{name}"
    try:
        os.replace(source, target)
    except FileNotFoundError:
        make_private_folder(folder)
        os.replace(source, target)
    return target
