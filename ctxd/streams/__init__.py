"""Frames to events: one file per agent or API. Dialects translate and never decide."""

from ctxd.formats.fields import WrongShape
from ctxd.streams.reader import Reader

__all__ = ["Reader", "WrongShape"]
