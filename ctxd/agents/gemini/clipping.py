"""How Gemini CLI clips the old results of its own history. No setting turns that off.

From 256 KiB it collapses each to its first 2 KB, and drops images. From about 80,000 tokens of results it also masks
the oldest, leaving their two ends and the path of a copy.
"""

import json
import re

from ctxd.apis.gemini.shape import Gemini
from ctxd.formats.fields import Json
from ctxd.history import History

DROPPED_FILE = "[Binary content omitted from previous turn to conserve memory]"
MIN_CLIPPED_CHARS = 200  # a mask would be no shorter than a text under this

_LARGE_BYTES = 64 * 2**10  # well under both sizes, since a server's experiment can lower the second
_START_CHARS = 1800  # a collapsed result is collapsed again, which may move its end
_COLLAPSED = re.compile(  # the notice ends the text, or a string in its JSON
    r'(?:\n|\\n)\.\.\. \[Tool output collapsed from previous turn: \d+ bytes omitted[^\]]{0,99}\] \.\.\.(?=\Z|")'
)
_MASKED = re.compile(r"<tool_output_masked>\n(.*)\nOutput too large\. (.*)\n</tool_output_masked>", re.DOTALL)
_FROM_HOOK = Gemini()


def may_be_clipped(history: History) -> bool:
    """False for a history that a plugin sends, since Gemini CLI has no plugin."""
    return isinstance(history.shape, Gemini) and not history.results_seen and history.want != "shorten"


def may_soon_be_clipped(history: History) -> bool:
    return history.shape is _FROM_HOOK or sum(map(len, history.messages)) >= _LARGE_BYTES


def end_of_history(parts: list[Json]) -> History:
    """The one message that a hook sees. What precedes it may be of any size."""
    return History(shape=_FROM_HOOK, messages=[json.dumps({"role": "user", "parts": parts}).encode()], want="repeat")


def what_is_left(text: str) -> tuple[str, str] | None:
    if masked := _MASKED.fullmatch(text):
        return masked[1].rstrip("\n"), masked[2]
    if collapsed := _COLLAPSED.search(text):
        start = text[: min(collapsed.start(), _START_CHARS)]
        return start.rpartition("\n")[0] or start, "[…]"
    return None
