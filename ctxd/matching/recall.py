"""Chooses what to recall for a user's message: the passages that match it and are no longer in the window."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from ctxd.cuts.weights import weight_of
from ctxd.framing import jsontext
from ctxd.history import Words
from ctxd.matching import passages, query, ranking, shortlist
from ctxd.matching.passages import Passage
from ctxd.matching.ranking import Match
from ctxd.session import recall_form
from ctxd.session.masking import mask_command
from ctxd.text import BRIEF_TITLE, clip
from ctxd.transcript.form import Entry

MAX_BYTES = 4000  # of one notice
MAX_MESSAGE_CHARS = 2000  # a longer message brings its own matter
_MAX_WEIGHED, _MAX_GONE = 48, 14  # of the best matches, and of those among them that have left
_LEAST_TERMS, _MOST_TERMS_OF_QUESTION = 3, 20
_LEAST_SCORE = 4.5  # about two rare words
# The best passage that has left, against the best in the window. A request for work mostly concerns what is in hand.
_LEAD_FOR_QUESTION, _LEAD_FOR_REQUEST = 0.8, 1.3
_COVERAGE_FOR_REQUEST = 0.35
_LEAST_OF_BEST = 0.4  # for a further passage
_MAX_RUNS, _MOST_LACKING = 6, 0.1  # by which a passage is looked for, and the share of them that it may lack
_MAX_SPEAKER_BYTES = 80
_KINDS = ("user", "model", "call", "result", "failure")  # the agent's reminders were of their moment
_POLITE_REQUEST = re.compile(r"(?i)\b(?:can|could|would|will|shall) (?:you|we) (?!(?:please )?(?:re[mc]|tell))")
_RUN = re.compile(r'[^"/\\\x00-\x1f]+')  # reads the same in JSON, however deeply that is nested
_FIELD = re.compile(r"(?m)^[\w.]+:")  # as a transcript names a call's argument


class Messages:
    """Their JSON, in any API's shape. It is searched as it is, which is far quicker than reading it."""

    def __init__(self, messages: Iterable[bytes]) -> None:
        self._json = b"".join(jsontext.encode(jsontext.decode(each)) if b"\\u" in each else each for each in messages)

    def mention(self, text: str) -> bool:
        return text.encode(errors="replace") in self._json

    def hold(self, passage: Passage) -> bool:
        text = _FIELD.sub("", passage.text) if passage.entry.kind == "call" else passage.text
        runs = sorted({run.strip(): None for run in _RUN.findall(text)}, key=len, reverse=True)[:_MAX_RUNS]
        may_lack = _MOST_LACKING * sum(map(len, runs))
        for run in runs:
            may_lack -= 0 if self.mention(run) else len(run)
            if may_lack < 0:
                return False
        return True


def is_worth_a_search(message: str) -> bool:
    """Not so for a long text, or for a reply such as "yes, try it". A name counts for two words."""
    if len(message) > MAX_MESSAGE_CHARS:
        return False
    asked = _query_of(message)
    return asked.is_question + sum(1 if term.stems else 2 for term in asked.terms if term.is_needed) >= _LEAST_TERMS


def notice(
    message: str, entries: Sequence[Entry], read: Callable[[str], str], window: Messages, history: Messages, room: int
) -> str | None:
    """`read` gives a linked text. `window` is what the model is sent, and `history` all that the agent still has."""
    asked = _query_of(message)
    is_brief = sum(term.is_needed for term in asked.terms) <= _MOST_TERMS_OF_QUESTION
    is_question = asked.is_question and is_brief and not _POLITE_REQUEST.search(message)
    lead = _LEAD_FOR_QUESTION if is_question else _LEAD_FOR_REQUEST
    whole = shortlist.with_linked([entry for entry in entries if entry.kind in _KINDS], read)
    in_order = [each for each in passages.of_entries(shortlist.likeliest(asked, whole)) if each.text not in message]
    # A transcript also has the turns that were rewound. Only a brief vouches for turns that the history lacks.
    marks = [entry.line for entry in entries if entry.kind == "ctxd"]
    briefed_until = marks[-1] if marks and history.mention(BRIEF_TITLE) else 0
    gone, least = list[Match](), _LEAST_SCORE
    for match in islice(ranking.distinct(ranking.rank(asked, in_order)), _MAX_WEIGHED):
        passage, entry = match.passage, match.passage.entry
        if match.score < (_LEAST_OF_BEST * gone[0].score if gone else least) or len(gone) == _MAX_GONE:
            break
        if window.hold(passage):
            least = max(least, lead * match.score)
        elif entry.line < briefed_until or history.hold(passage) or _is_linked(entry, history):
            gone.append(match)
    if not gone or gone[0].score < least or not (is_question or gone[0].coverage >= _COVERAGE_FOR_REQUEST):
        return None
    return _written({in_order.index(match.passage): _quotation(match.passage) for match in gone}, min(room, MAX_BYTES))


def _query_of(message: str) -> query.Query:
    """In a script without spaces, a whole question is one word to the parser."""
    asked = query.parse(message)
    is_unspaced_question = message.rstrip().endswith(("?", "？")) and bool(query.unspaced_runs(message))
    return asked._replace(is_question=asked.is_question or is_unspaced_question)


def _is_linked(entry: Entry, history: Messages) -> bool:
    """By a stub or a summary, whose ref begins with the text's digest."""
    return any(map(history.mention, filter(None, (entry.digest, *entry.links))))


def _written(best_first: dict[int, str], room: int) -> str | None:
    """As many quotations as fit, in the order of their keys. Without the best there is no notice."""
    chosen: dict[int, str] = {}
    for place, quotation in best_first.items():
        if weight_of(Words(recall_form.notice([*chosen.values(), quotation]))) <= room:
            chosen[place] = quotation
        elif not chosen:
            return None
    return recall_form.notice(chosen[place] for place in sorted(chosen))


def _quotation(passage: Passage) -> str:
    entry = passage.entry
    text = mask_command(passage.text) if entry.kind == "call" else passage.text
    return recall_form.quotation(entry.turn, clip(mask_command(entry.heading), _MAX_SPEAKER_BYTES), text)
