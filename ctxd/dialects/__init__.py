"""Frames to events: one file per agent or API. Dialects translate and never decide."""

from ctxd.dialects.fields import WrongShape
from ctxd.dialects.reader import Reader

__all__ = ["Reader", "WrongShape"]
