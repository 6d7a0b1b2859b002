"""Which originals belong to which project: for each project, a file in `projects/` that lists its refs.

They are plain files so that projects stay apart when the index is lost, or cannot be opened from a sandbox. They are
changed only inside a write transaction of the index, and a ref is listed before its original is placed.
"""

import os
import shutil
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache

from ctxd.projects import project_of
from ctxd.refs import ref_of, to_bytes
from ctxd.scoped import set_to
from ctxd.store import index, records
from ctxd.store.database import Sql
from ctxd.store.files import Files, append, is_ref, make_private_folder, read_file, remove, write_whole

MAX_REMEMBERED_FOLDERS = 4096

Lists = dict[str, set[str]]  # refs, by the name of their project's file
_FOLDER: ContextVar[str] = ContextVar("folder", default="")


def working_in(folder: str) -> AbstractContextManager[None]:
    """What this thread stores meanwhile is that folder's, even if its session has moved on to another."""
    return set_to(_FOLDER, folder)


class ProjectLists:
    """Raises OSError."""

    def __init__(self, files: Files) -> None:
        self._root = files.projects
        self._folders: OrderedDict[str, str] = OrderedDict()  # of sessions, whose records are written behind

    def note_folder(self, session: str, folder: str) -> None:
        self._folders[session] = folder
        self._folders.move_to_end(session)
        if len(self._folders) > MAX_REMEMBERED_FOLDERS:
            self._folders.popitem(last=False)

    def exist(self) -> bool:
        return os.path.isdir(self._root)

    def create(self, sql: Sql) -> None:
        """For a store that has no lists, from what its sessions recorded. They appear all at once."""
        if not self.exist():
            draft = f"{self._root}.new"
            shutil.rmtree(draft, ignore_errors=True)
            make_private_folder(draft)
            _write(draft, recorded(sql), {})
            os.rename(draft, self._root)

    def add_for_session(self, sql: Sql, refs: Iterable[str], session: str) -> None:
        """Comes before the session is noted as linking to them."""
        key = index.digest(session)
        new = [ref for ref in refs if not index.is_seen(sql, ref, key)]
        if new and (folder := _FOLDER.get() or self._folders.get(session) or records.folder_of(sql, key)):
            self.create(sql)
            self._append(_name_for(folder), new)

    def add_beside(self, sql: Sql, ref: str, other: str) -> None:
        """To each project that has the other."""
        self.create(sql)
        for name, refs in self.read().items():
            if other in refs:
                self._append(name, [ref])

    def hidden_from(self, folder: str | None) -> set[str]:
        """The refs that only other projects have."""
        own = _name_for(folder) if folder else None
        hidden = set[str]().union(*(self._listed(name) for name in self._names() if name != own))
        hidden.difference_update(self._listed(own) if hidden and own else ())
        return hidden

    def read(self) -> Lists:
        return {name: set(self._listed(name)) for name in self._names()}

    def tidy(self, sql: Sql, known: Lists) -> None:
        """Drops what is no longer stored, and lists what has no project yet as `known` says."""
        self.create(sql)
        before, stored = self.read(), index.refs(sql)
        unlisted = stored.difference(*before.values())
        after = {name: before.get(name, set()) & stored | known.get(name, set()) & unlisted for name in before | known}
        _write(self._root, after, before)

    def _names(self) -> Iterator[str]:
        return filter(is_ref, os.listdir(self._root))

    def _listed(self, name: str) -> list[str]:
        return (read_file(f"{self._root}/{name}") or b"").decode("latin-1").split()

    def _append(self, name: str, refs: Iterable[str]) -> None:
        path = f"{self._root}/{name}"
        append(path, _lines(refs), create=not os.path.exists(path))


def recorded(sql: Sql) -> Lists:
    """The lists as far as the stored sessions tell them."""
    lists: Lists = defaultdict(set)
    name_for = cache(_name_for)
    for session, folder in records.folders(sql).items():
        lists[name_for(folder)] |= index.seen_in(sql, session)
    return lists


def _write(root: str, lists: Lists, before: Mapping[str, set[str]]) -> None:
    for name, refs in lists.items():
        if not refs:
            remove(f"{root}/{name}")
        elif refs != before.get(name):
            write_whole(f"{root}/{name}", _lines(refs))


def _lines(refs: Iterable[str]) -> bytes:
    """The newline comes first, so that a write that was cut short does not spoil the next."""
    return "".join(f"\n{ref}" for ref in refs).encode()


def _name_for(folder: str) -> str:
    return ref_of(to_bytes(project_of(folder)))
