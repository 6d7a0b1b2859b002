"""Spares reading an output again. The session's journal, a cut's journal, the thread and the stub each ask about it."""

from collections.abc import Callable
from functools import wraps
from operator import length_hint
from threading import Lock
from typing import TypeVar, TypeVarTuple

from ctxd.recent import remember

MAX_ANSWERS = 1024  # of one function

_Arguments = TypeVarTuple("_Arguments")
_Answer = TypeVar("_Answer")


def remembered(function: Callable[[*_Arguments], _Answer]) -> Callable[[*_Arguments], _Answer]:
    """Caches a pure function with short answers. Unlike `lru_cache`, it keeps only a hash of the arguments."""
    answers, writing = dict[int, tuple[_Answer]](), Lock()

    @wraps(function)
    def recall(*arguments: *_Arguments) -> _Answer:
        key = hash((arguments, *map(length_hint, arguments)))  # "ab" and "\u6261" hash alike, by their bytes
        if not (known := answers.get(key)):
            known = (function(*arguments),)
            with writing:
                remember(answers, key, known, MAX_ANSWERS)
        return known[0]

    return recall
