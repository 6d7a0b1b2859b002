"""What a cut is made from."""

from collections.abc import Mapping

from msgspec import Struct

from ctxd.cuts.conversation import Conversation, Exchange, Spot
from ctxd.cuts.cut import Answers, Cut
from ctxd.cuts.stubs import Links


class Material(Struct, frozen=True):
    conversation: Conversation
    earlier: Cut  # the cut that applies so far
    indexes: list[int]  # of the messages that it leaves
    exchanges: Mapping[Spot, Exchange]  # in those
    answers: Answers
    links: Links
