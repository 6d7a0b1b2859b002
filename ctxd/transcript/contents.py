"""What a transcript has so far, and so which drafts are news. Hooks, streams and histories tell of much twice."""

from collections import Counter
from collections.abc import Sequence

from ctxd.transcript.drafts import GAP, GAP_FILLED, SHED, Draft
from ctxd.transcript.form import DIGEST_DIGITS, Entry, digest_of

_Key = tuple[bool, str, str]  # whether it is the user's, its digest and its name
_ANSWERS = ("result", "failure", "fetched")
_OF_A_TURN = ("user", "model", "call", *_ANSWERS)


class Contents:
    def __init__(self) -> None:
        self.turn = 0
        self.has_gap = False  # that a history could fill
        self.linked: set[str] = set()  # the refs of the other transcripts that it has taken in, or links to
        self.heard: set[str] = set()  # the names of what a hook has told of. A history words those differently
        self._keys: list[_Key] = []
        self._turn_at: list[int] = []  # of each place
        self._last_call = -1  # the place of the latest that has a name
        self._places: dict[_Key, list[int]] = {}
        self._turns: dict[str, int] = {}  # the latest of each digest, and of each name
        self._unnamed_calls: set[str] = set()
        self._copies_end = 0  # the place after what it has taken in from another transcript
        self._has_shed = False  # its oldest entries, which a whole history still has
        self._last_kind = ""  # of the entries that make up turns
        self._last_words = ""  # the model's since the user's, by their digest

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def ends_with_a_gap(self) -> bool:
        return self._keys[-1:] == [_key(GAP.entry)]

    def turn_for(self, entry: Entry) -> int:
        """A turn opens with the user's message, or with the model's first answer to some results."""
        is_asked = entry.heading == "user" and self._last_kind != "user"
        goes_on = entry.kind in ("model", "call") and self._last_kind in _ANSWERS
        return max(1, self.turn + (bool(self._last_kind) and (is_asked or goes_on)))

    def turn_of(self, entry: Entry) -> int:
        return self._turns.get(entry.name) or self._turns.get(entry.digest) or self.turn

    def add(self, entry: Entry) -> None:
        self._places.setdefault(key := _key(entry), []).append(len(self._keys))
        self._last_call = len(self._keys) if entry.kind == "call" and entry.name else self._last_call
        self._keys.append(key)
        self._turn_at.append(entry.turn)
        self.turn = max(self.turn, entry.turn)
        self._turns |= dict.fromkeys(filter(None, (entry.digest, entry.name, _exact_digest(entry))), entry.turn)
        if entry.heading == "user" or entry.kind in ("model", "call", *_ANSWERS):
            self._last_kind = entry.kind
        if entry.kind == "model" or entry.heading == "user":
            self._last_words = entry.digest if entry.kind == "model" else ""
        elif entry.kind == "call" and not entry.name:
            self._unnamed_calls.add(entry.digest)
        elif entry.kind == "ctxd":
            self._has_shed |= entry.heading.endswith(SHED)
            self.linked.update(entry.links)
            self._copies_end = len(self._keys) if entry.links else self._copies_end
            self.has_gap = entry.digest == GAP.entry.digest or (
                self.has_gap and entry.digest != GAP_FILLED.entry.digest
            )

    def is_news(self, entry: Entry) -> bool:
        """For what is told as it happens. Only the user says the same again, and means it."""
        if entry.kind == "model":
            return entry.digest != self._last_words
        if entry.heading == "user":
            return self._keys[-1:] != [_key(entry)]
        return _key(entry) not in self._places or (entry.kind in ("call", *_ANSWERS) and not entry.name)

    def has_call(self, entry: Entry) -> bool:
        return entry.name in self._turns

    def news_in(self, drafts: Sequence[Draft], *, results_seen: bool = False) -> list[bool]:
        """For a stretch of a history, in order. With `results_seen`, a hook has told of its calls in its own words.

        Words that the transcript has are news only at the end, where they come more often than at its own end.
        """
        known = [self._has(draft, results_seen) for draft in drafts]
        start, place = self._shared_end(drafts, known)
        # A stub that has been shortened again links to a text that was never said.
        news = [not (known[at] or (draft.stands_for and at < start)) for at, draft in enumerate(drafts)]
        if self._has_shed:
            news[:start] = [False] * start
        unmatched = Counter(self._keys[place:])
        for at, draft in enumerate(drafts[start:], start):
            if unmatched[key := _key(draft.entry)]:
                unmatched[key] -= 1
            elif key in self._places and _may_recur(draft):
                news[at] = True
        return news

    def parting_turn(self, drafts: Sequence[Draft]) -> int:
        """The turn after which a history goes on without the latest call. 0 if it does not, or if unsure."""
        name = self._keys[self._last_call][2] if self._last_call >= 0 else ""
        if not name or name in self.heard or any(draft.entry.name == name for draft in drafts):
            return 0
        known = [self._has(draft, False) for draft in drafts]
        start, place = self._shared_end(drafts, known)
        goes_on = any(not known[at] and drafts[at].entry.kind in _OF_A_TURN for at in range(start, len(drafts)))
        return self._turn_at[place - 1] if goes_on and start and 0 < place <= self._last_call else 0

    def _has(self, draft: Draft, results_seen: bool) -> bool:
        entry, call = draft.entry, draft.call
        if _key(entry) in self._places or any(digest in self._turns for digest in draft.stands_for):
            return True
        if entry.name in self._turns:  # some providers give many calls one id, so it is no proof by itself
            return results_seen or bool(draft.stands_for) or entry.name in self.heard
        if call and results_seen:
            return call.digest in (self._unnamed_calls if call.name else self._turns)
        return False

    def _shared_end(self, drafts: Sequence[Draft], known: Sequence[bool]) -> tuple[int, int]:
        """Where the two go on after the latest entry that both surely share: in the drafts, and in the transcript."""
        keys = [_key(draft.entry) for draft in drafts]
        counts = Counter(keys)
        in_order = (at for at, draft in enumerate(drafts) if draft.entry.kind in _OF_A_TURN)  # a brief stands first
        once = ((at, self._places.get(keys[at], ())) for at in in_order if counts[keys[at]] == 1)
        shared = ((places[0], at) for at, places in once if len(places) == 1)
        place, at = max(shared, default=(self._copies_end - 1, -1))  # a chain has only the turns that had left
        last_named = max((at for at, draft in enumerate(drafts) if known[at] and draft.entry.name), default=-1)
        return max(at, last_named) + 1, place + 1


def _key(entry: Entry) -> _Key:
    return entry.kind == "user", entry.digest, entry.name


def _exact_digest(entry: Entry) -> str:
    """Of words with the white space around them, as a stub links to them."""
    if entry.kind not in ("user", "model", "agent", "tool"):
        return ""
    return entry.links[0][:DIGEST_DIGITS] if entry.links else digest_of(entry.text)


def _may_recur(draft: Draft) -> bool:
    """An agent repeats its reminders with every request."""
    return not (draft.entry.name or draft.stands_for) and draft.entry.kind in _OF_A_TURN
