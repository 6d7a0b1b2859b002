"""What ctxd has learnt of servers' windows and agents' limits, on its way to and from the store."""

from contextlib import suppress

import msgspec

from ctxd.budget.gauge import window_key
from ctxd.budget.limit import Lesson
from ctxd.session.shared_state import MAX_LESSONS
from ctxd.store import Store

_KIND = "limit"
_UNDATED = "windows", "learnt"  # an older store's one record of all windows, by model alone


def read_lessons(store: Store) -> dict[str, Lesson]:
    """Newest first."""
    lessons = {}
    for key, value in store.recent_records(_KIND, MAX_LESSONS).items():
        with suppress(msgspec.DecodeError):
            lessons[key] = msgspec.json.decode(value, type=Lesson)
    value, saved_at = store.dated_record(*_UNDATED)
    with suppress(msgspec.DecodeError):
        for model, tokens in msgspec.json.decode(value, type=dict[str, int]).items():
            lessons.setdefault(window_key(None, model), Lesson(tokens, saved_at))
    return lessons


def write_lessons(store: Store, lessons: dict[str, Lesson]) -> None:
    """A record each, so that two processes keep each other's."""
    if lessons:
        store.save_records(_KIND, {key: msgspec.json.encode(lesson) for key, lesson in lessons.items()})
