"""Shorter forms of an output, each with a link to the whole: a fold, a log without its routine, an excerpt.

`output` cleans the text, a kind says what each line is worth, `render` spends the room and `envelope` adds the link.
"""

from collections.abc import Callable

from ctxd.refs import to_bytes
from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries import envelope, matches, removals, results, routine
from ctxd.tiers.summaries.envelope import add_notes, bytes_outside_summaries, is_excerpt, own_ref, room_for_notes
from ctxd.tiers.summaries.folds import fold
from ctxd.tiers.summaries.json import outline
from ctxd.tiers.summaries.json.source import Source, Wrapper, parse
from ctxd.tiers.summaries.kinds import (
    answers,
    dependencies,
    diagnostics,
    diffs,
    documents,
    hits,
    listings,
    logs,
    long_lines,
    manifests,
    markup,
    snapshots,
    tables,
)
from ctxd.tiers.summaries.lazy import lazy
from ctxd.tiers.summaries.output import Output, read_lines
from ctxd.tiers.summaries.render import render
from ctxd.tiers.summaries.selection import Selection

__all__ = [
    "MAX_LOG_BYTES",
    "NOTES_BYTES",
    "Summariser",
    "add_notes",
    "bytes_outside_summaries",
    "excerpt",
    "is_excerpt",
    "own_ref",
    "room_for_notes",
]

MAX_LOG_BYTES = 6000
NOTES_BYTES = 400  # kept free for a delegate's notes
_MATCH_BYTES = 1500  # the most that the lines which match the request add to a log's room
_OWED_LINE_BYTES, _GAP_BYTES, _OWED_SHARE = 170, 16, 0.7
_MIN_EXCERPT_WITH_ENDS = 1500
_USUAL_BYTES, _USUAL_PART = 600, 12  # a log's usual budget: so much, and this part of its size
_LEAST_USUAL_BYTES = 2000  # unless a rule has asked for an excerpt
_ANSWER_SHARE = 0.5  # of an answer's size is its usual budget: to leave out less is not worth the risk of a turn
_MOST_NOISE = 4  # a text of more than so many times the room will not fit once it is cleaned
_FILLS = 100  # a usual budget so many times the room lets even filler in

# The first kind that knows the output chooses its lines; `logs` takes what none of them does.
_KINDS: tuple[Callable[[Output], Selection | None], ...] = (
    markup.choose,
    diffs.choose,
    hits.choose,
    long_lines.choose,
    snapshots.choose,
    dependencies.choose,
    diagnostics.choose,
    documents.choose,
    manifests.choose,
    tables.choose,
    listings.choose,
)


class Summariser:
    """One output, read once, for whichever of its forms are asked for."""

    def __init__(self, data: bytes, focus: Focus, link: str = "") -> None:
        self._data, self._focus, self._link = data, focus, link
        self.names_every_removal = True  # of the latest excerpt

    def folded(self, max_bytes: int) -> str | None:
        """All of the content in fewer bytes, if that is possible within `max_bytes`."""
        body = fold(self._data, self._json, max_bytes)
        if body is None:
            return None
        text = envelope.around_fold(body, len(self._data), self._link)
        return text if len(text.encode()) <= max_bytes else None

    def thinned(self, max_bytes: int, with_results: int = 0) -> str | None:
        """A log with every line that is not routine, if that fits. Results may add to the room up to `with_results`."""
        if max_bytes <= 0 or self._is_json or self._output.purpose not in ("job", "unknown"):
            return None
        if with_results > max_bytes:  # then it is large, and its kind will be asked for in any case
            if self._known_kind and not self._known_kind.is_log:
                return None
            max_bytes = min(max_bytes + results.of(self._output).size, with_results)
        if not routine.may_fit(self._output, max_bytes) or not self.is_log:
            return None
        if long_lines.has_huge_lines(self._output) and not any(routine.flags(self._output)):
            return None  # only clipping would shorten it, and an excerpt says which bytes are left out
        selection = routine.choose_others(self._output, self._log)
        text = self._written(selection, _FILLS * len(self._data), 2 * len(self._data))
        return text if len(text.encode()) <= max_bytes else None

    def excerpt(self, max_bytes: int) -> str:
        """An answer may fill the room. A log takes only as much as its events need."""
        if not self.is_log:
            usual = _FILLS * max_bytes if self._is_json else int(_ANSWER_SHARE * len(self._data))
            return self._written(self.select(max_bytes), usual, max_bytes)
        return self.sparing_excerpt(
            min(max_bytes + NOTES_BYTES, int(MAX_LOG_BYTES * self._focus.room)), max_bytes, _LEAST_USUAL_BYTES
        )

    def sparing_excerpt(self, max_bytes: int, most_room: int = 0, least_usual: int = 0) -> str:
        """`most_room` is how far failed tests, results and the lines that match the request may add to the room."""
        output, room = self._output, min(max_bytes - NOTES_BYTES, max(len(self._data) - 1, 1000))
        usual = _USUAL_BYTES + (len(output.text) + len(output.data)) // (2 * _USUAL_PART)
        usual = max(usual, least_usual)
        usual = int(self._focus.room * min(usual, room * (2 if output.failed else 1)))
        selection = self.select(min(room, 2 * usual), most_room)
        extra = min(_MATCH_BYTES, selection.matched_bytes)
        owed = sum(min(len(selection.lines[at]), _OWED_LINE_BYTES) + _GAP_BYTES for at in selection.owed)
        wanted = max(room, owed + _LEAST_USUAL_BYTES) + extra + selection.results_bytes
        room = max(room, min(wanted, most_room))
        return self._written(selection, max(int(selection.spend * usual), int(_OWED_SHARE * owed)) + extra, room)

    @lazy
    def is_log(self) -> bool:
        if self._is_json:
            return False
        if self._known_kind:
            return self._known_kind.is_log
        output = self._output
        return output.purpose == "job" or (output.purpose == "unknown" and routine.looks_like_a_log(output))

    def is_document(self) -> bool:
        """Prose, source code or a diff, which the agent may have to quote or write back."""
        if self._is_json:
            return False
        if self._known_kind:
            return self._known_kind.is_document
        return not self.is_log and documents.is_prose_or_code(self._output)

    def select(self, room: int, most_room: int = 0) -> Selection:
        """What each line is worth. JSON is laid out to suit the room, and results may take up to `most_room`."""
        if self._json and self._is_json:
            return outline.choose(self._json, matches.Terms(self._focus), room)
        output, selection = self._output, self._known_kind or self._log
        if not self._known_kind or selection.is_table:
            results.choose(output, selection, max(room, most_room))
        if not self.is_log and not self._known_kind:
            answers.add(output, selection)
        if not self.is_log:
            selection.groups = {}  # an answer's lines are each their own
        matches.choose(selection, matches.Terms(self._focus, is_log=self.is_log))
        removals.choose(output, selection, room)
        return selection

    @lazy
    def _json(self) -> Source | None:
        return parse(self._data)

    @lazy
    def _wrapper(self) -> Wrapper | None:
        return self._json.wrapper() if self._json else None

    @property
    def _is_json(self) -> bool:
        return bool(self._json and not self._wrapper)

    @lazy
    def _output(self) -> Output:
        return read_lines(self._wrapper.inner if self._wrapper else self._data, self._focus)

    @lazy
    def _known_kind(self) -> Selection | None:
        return next(filter(None, (choose(self._output) for choose in _KINDS)), None)

    @lazy
    def _log(self) -> Selection:
        return logs.choose(self._output)

    def _written(self, selection: Selection, usual_bytes: int, max_bytes: int) -> str:
        self.names_every_removal = selection.names_every_removal
        opening = envelope.header(self._data)
        option = selection.option
        if self._wrapper:
            opening += self._wrapper.caption
            option = f"--pointer {self._wrapper.pointer} {option}"
        closing = envelope.footer(self._link, option, self._focus.link_tool)
        room = max_bytes - len(to_bytes(opening + closing))
        return opening + render(selection, usual_bytes, room, keep_ends=True) + closing


def excerpt(text: str, max_bytes: int, focus: Focus) -> str:
    """The lines that matter most within `max_bytes`, with gap marks but no link."""
    data = to_bytes(text)
    output = read_lines(data, focus) if len(data) < _MOST_NOISE * max_bytes else None
    if output and len(output.text) < max_bytes:
        selection = Selection.of(output)
        selection.want_run(range(len(output.lines)), 1, 1)
    else:
        selection = Summariser(data, focus).select(max_bytes)
    return render(selection, 10 * max_bytes, max_bytes, keep_ends=max_bytes >= _MIN_EXCERPT_WITH_ENDS).rstrip("\n")
