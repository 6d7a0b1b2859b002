"""A connection's frames to events, in any agent's or API's dialect. Dialects translate and never decide."""

from ctxd.formats.fields import WrongShape
from ctxd.streams.reader import Reader

__all__ = ["Reader", "WrongShape"]
