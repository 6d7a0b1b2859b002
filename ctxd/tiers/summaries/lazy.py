"""An attribute that is worked out when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class lazy(Generic[_Value]):
    """Python 3.11's `cached_property` has one lock for all instances, so a small output would wait for a large one."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> _Value:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
