"""What became of one tool output."""

from msgspec import Struct

from ctxd.config import Tier


class Answer(Struct, frozen=True):
    size: int  # of the original, in bytes
    ref: str = ""  # empty where the output was not looked at
    tier: Tier = "L0"
    reason: str = "small"  # in plain words
    text: str | None = None  # the replacement, whose original is stored; None leaves the output unchanged
    max_bytes: int = 0  # how far a delegate's notes may lengthen it
    repeat: bool = False  # this call was answered before
    quote: str = ""  # of a failure that is not stored
