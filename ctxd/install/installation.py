"""One install, and its receipt, which lets it be repeated, upgraded and undone.

A file that nobody has changed since goes back to its backup, byte for byte. From any other, only ours is taken.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator

import msgspec
from msgspec import Struct

from ctxd import paths
from ctxd.errors import CtxdError
from ctxd.install.draft import Draft, missing_folders
from ctxd.install.edits import Edit, WholeFile
from ctxd.install.target import Target

BACKUP = ".ctxd-backup"
EDITED = ".ctxd-edited"  # a file of ours that the user has changed is set aside under this name
_BOM = "\ufeff"

Read = Callable[[str], str]  # a file's text with the edits so far; empty if there is no file
Plan = Callable[[Target, Read], Iterable[Edit]]


class Receipt(Struct):
    target: Target
    edits: list[Edit]
    folders: list[str]  # those that the install made, deepest first


class Installation:
    def __init__(self, name: str) -> None:
        self._file = os.path.join(f"{paths.default_store()}-installs", f"{name}.json")
        self.draft = Draft()
        self.set_aside: list[str] = []
        text = self.draft.read(self._file)
        try:
            self.receipt = msgspec.json.decode(text, type=Receipt) if text else None
        except msgspec.DecodeError:
            raise CtxdError(f"{self._file} is damaged; delete it and try again") from None
        self._folders = list(self.receipt.folders) if self.receipt else []
        self._unwanted: list[str] = []

    def install(self, plan: Plan, target: Target) -> list[Edit]:
        """Drafts the install, and returns its edits."""
        earlier = {edit.path: edit for edit in self.receipt.edits} if self.receipt else {}
        edits: list[Edit] = []
        self.draft.write(self._file, "")  # first in line: an install that is cut short can still be undone
        for edit in plan(target, self.read):
            with explained(edit.path):
                self._add(edit, earlier.pop(edit.path, None) or edit.found_in(self.read(edit.path)))
            edits.append(edit)
        for edit in earlier.values():
            self._undo(edit)
        self._folders += missing_folders(self._file)
        receipt = Receipt(target, edits, sorted(set(self._folders), reverse=True))
        self.draft.write(self._file, msgspec.json.encode(receipt).decode())
        return edits

    def uninstall(self, plan: Plan, target: Target) -> list[Edit]:
        """Drafts the undoing. With no receipt, it removes what an install would add."""
        edits = self.receipt.edits if self.receipt else list(plan(target, self.read))
        for edit in edits:
            if self.receipt:
                self._undo(edit)
            elif self.draft.read(edit.path) is not None:
                with explained(edit.path):
                    self._undo(edit.found_in(self.read(edit.path)) or edit)
        self.draft.write(self._file, None)
        self._unwanted = self._folders
        return edits

    def commit(self) -> None:
        self.draft.commit()
        for folder in self._unwanted:
            with contextlib.suppress(OSError):  # someone has put something in it
                os.rmdir(folder)

    def read(self, path: str) -> str:
        return (self.draft.read(path) or "").removeprefix(_BOM)

    def _add(self, edit: Edit, earlier: Edit | None) -> None:
        if edit.add(self.read(edit.path)) == self.read(edit.path) and earlier in (edit, None):
            return
        if earlier:
            self._undo(earlier)
        before = self.draft.read(edit.path)
        self._folders += missing_folders(edit.path)
        self.draft.write(edit.path + BACKUP, before)
        self.draft.write(edit.path, _added(edit, before))

    def _undo(self, edit: Edit) -> None:
        text, before = self.draft.read(edit.path), self.draft.read(edit.path + BACKUP)
        self.draft.write(edit.path + BACKUP, None)
        if text is None:
            return
        with explained(edit.path):
            if text == _added(edit, before):
                self.draft.write(edit.path, before)
            elif isinstance(edit, WholeFile):
                self.draft.write(edit.path + EDITED, text)
                self.draft.write(edit.path, before)
                self.set_aside.append(edit.path + EDITED)
            else:
                rest = edit.remove(text.removeprefix(_BOM), (before or "").removeprefix(_BOM))
                self.draft.write(edit.path, _BOM * text.startswith(_BOM) + rest)


def _added(edit: Edit, before: str | None) -> str:
    text = before or ""
    keeps_bom = text.startswith(_BOM) and not isinstance(edit, WholeFile)
    return _BOM * keeps_bom + edit.add(text.removeprefix(_BOM))


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise CtxdError(f"cannot parse {path}: {error}; mend it and try again. Nothing was changed") from None
