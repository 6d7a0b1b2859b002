"""What ctxd has learnt of models' windows and agents' limits, on its way to and from the store."""

from contextlib import suppress

import msgspec

from ctxd.budget.limit import Lesson
from ctxd.session.shared_state import MAX_LESSONS, SharedState
from ctxd.store import Store

_WINDOWS, _LIMITS = "windows", "limit"  # kinds in the store
_ALL = "learnt"


class Learnt(msgspec.Struct, frozen=True):
    windows: dict[str, int] | None  # all of them
    lessons: dict[str, Lesson]  # a record each, so that two processes keep each other's

    @classmethod
    def read(cls, store: Store) -> "Learnt":
        windows, lessons = None, {}
        with suppress(msgspec.DecodeError):
            windows = msgspec.json.decode(store.load_records(_WINDOWS, [_ALL]).get(_ALL, b"{}"), type=dict[str, int])
        for key, value in store.recent_records(_LIMITS, MAX_LESSONS).items():
            with suppress(msgspec.DecodeError):
                lessons[key] = msgspec.json.decode(value, type=Lesson)
        return cls(windows, lessons)

    def add_to(self, shared: SharedState) -> None:
        """What is in memory already is newer."""
        shared.learnt_windows = (self.windows or {}) | shared.learnt_windows
        for key, lesson in reversed(self.lessons.items()):
            shared.lessons.put(key, shared.lessons.get(key) or lesson)

    @classmethod
    def take_unsaved(cls, shared: SharedState) -> "Learnt":
        unsaved = cls(dict(shared.learnt_windows) if shared.windows_changed else None, shared.unsaved_lessons)
        shared.windows_changed, shared.unsaved_lessons = False, {}
        return unsaved

    def put_back(self, shared: SharedState) -> None:
        shared.windows_changed |= self.windows is not None
        shared.unsaved_lessons = self.lessons | shared.unsaved_lessons

    def write(self, store: Store) -> None:
        if self.windows is not None:
            store.save_records(_WINDOWS, {_ALL: msgspec.json.encode(self.windows)})
        if self.lessons:
            store.save_records(_LIMITS, {key: msgspec.json.encode(lesson) for key, lesson in self.lessons.items()})
