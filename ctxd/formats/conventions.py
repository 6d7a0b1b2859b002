"""How an agent with no tool calls writes its steps: an *action* in the model's words, and then its *observation*."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ctxd.events import ToolCall

MAX_OBSERVATIONS = 32  # in one message


class Span(NamedTuple):
    """A stretch of one of a message's texts."""

    text: int  # which of them
    start: int
    end: int


class Observation(NamedTuple):
    """A tool's result, in a message that has the user's role."""

    call: ToolCall  # with an id only where the message may move within the history
    action: tuple[int, int] | None  # where the model's words make that call; None if they do not
    output: Span
    frame: tuple[Span, ...] = ()  # the agent's labels and tags. They never change, and may enclose the output
    exit_code: int | None = None
    failed: bool = False
    follows_links: bool = False  # the model has a shell, or a tool that reads any file


class Convention(NamedTuple):
    # Is given the model's last text, which is empty if another spoke last, and the texts of the message after it.
    # Its spans are in order and do not overlap. What none covers is judged like any text in the user's role.
    observations: Callable[[str, Sequence[str]], Sequence[Observation]]
    beside_tools: bool = False  # it may also be met in a request that defines tools
    instructions: re.Pattern[str] | None = None  # must be found in the start of the system prompt's JSON
    # Whether the agent wrote this message, and this reply to it, to show the model files or examples.
    is_staged: Callable[[str, str], bool] | None = None
    fillers: tuple[str, ...] = ()  # what the agent answers to an observation, in the model's name
    own_prompt: re.Pattern[str] | None = None  # where the system prompt has this, no other convention applies
    appended: re.Pattern[str] | None = None  # and there, this opens what the agent adds below a message
