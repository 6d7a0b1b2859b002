"""Adds to one transcript what it lacks of the events and histories that it is told of."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.originals import Original
from ctxd.events import Prompt, ToolCall, ToolResult
from ctxd.history import Passage
from ctxd.refs import to_text
from ctxd.session.judge import Judge
from ctxd.transcript import drafts, form
from ctxd.transcript.contents import Contents
from ctxd.transcript.drafts import Draft
from ctxd.transcript.form import Entry

MAX_CHAIN = 2000  # pieces that are taken in
_LOOK_BACK = 4  # messages or texts, to find the place from which words that recur are news

Read = Callable[[str], bytes | None]  # an original or a transcript, by its ref


class Pen:
    """What it has written waits in `entries`, with `originals`. `contents` already counts it."""

    def __init__(self, ref: str, contents: Contents, judge: Judge, read: Read) -> None:
        self._ref, self._contents, self._judge, self._read = ref, contents, judge, read
        self.date = ""  # for what it is told next
        self.entries: list[Entry] = []
        self.originals: list[Original] = []
        self.inherited: list[Entry] = []  # of another transcript, whose links are to be held too
        self.history_turn = 0  # at which the last history ended
        self.has_filled_a_gap = False

    def write(self, told: Iterable[Draft]) -> None:
        for draft in told:
            if self._contents.is_news(draft.entry):
                self._add(draft)

    def mark(self, draft: Draft) -> None:
        self._add(draft)

    def prompt(self, prompt: Prompt) -> None:
        texts = (*prompt.earlier[-_LOOK_BACK if self._contents else 0 :], prompt.text)
        judged = [(Passage(prompt.author, prompt.text),)] if prompt.author else self._judge.in_a_row(texts)
        told = [draft for passages in judged for draft in drafts.of_passages(passages)]
        self._take_in_briefs(told)
        if prompt.may_repeat:
            self._catch_up(told)
        else:
            self.write(told)

    def call(self, call: ToolCall) -> None:
        self.write([drafts.of_call(call)] if call.id else [])

    def result(self, result: ToolResult, stored: set[str], *, is_fetched: bool) -> None:
        call = drafts.of_call(result)
        self.write([] if self._contents.has_call(call.entry) else [call])
        told = drafts.of_result(result, self._judge, is_fetched=is_fetched)
        self.write(replace(each, originals=()) if stored.issuperset(each.entry.links) else each for each in told)
        self._contents.heard |= {call.entry.name, told[0].entry.name}

    def history(self, indexed: IndexedHistory, start: int, store_dir: str) -> None:
        """The messages before `start` have been told of, though the transcript may have lost them."""
        history, contents = indexed.history, self._contents
        fills_a_gap = contents.has_gap and history.want not in ("shorten", "transcribe")
        start = 0 if fills_a_gap or not contents else indexed.step_start(max(0, start - _LOOK_BACK))
        told = list(drafts.of_history(indexed, range(start, len(indexed.places)), store_dir))
        self._take_in_briefs(told)
        if history.want == "shorten":  # the server holds the earlier turns, so all of these are new
            self.write(told)
        else:
            if not history.results_seen and (turn := contents.parting_turn(told)):
                self._add(
                    drafts.mark(f"what follows goes on from turn {turn}, as after a rewind, without the turns since")
                )
            self._catch_up(told, results_seen=history.results_seen)
        self.history_turn = contents.turn_of(told[-1].entry) if told else 0
        if fills_a_gap:
            self._add(drafts.GAP_FILLED)
            self.has_filled_a_gap = True

    def go_on_from(self, ref: str, brief: str = "") -> None:
        """Copies another transcript as far as the brief with this digest, and links to it.

        What its session has said since is no part of this one. So with no such brief, only a chain is copied.
        """
        if ref == self._ref or ref in self._contents.linked:
            return
        copies = [drafts.of_copy(entry) for entry in self._entries_of(ref, brief)]
        self._catch_up(copies)
        what = "the turns above are copied from" if copies else form.TURNS_BEFORE
        self._add(drafts.mark(f"{what} another transcript", links=(ref,)))

    def carry_on(self, ref: str, brief: str) -> None:
        """For a new session that takes over all the work of another, from this brief."""
        self.inherited += form.read(to_text(self._read(ref) or b""))
        self.go_on_from(ref)
        self.write(drafts.of_passages([Passage("ctxd", brief)]))

    def take_in_chain(self, ref: str) -> None:
        if form.is_of_a_chain(self._read(ref) or b""):
            self.go_on_from(ref)

    def _take_in_briefs(self, told: Iterable[Draft]) -> None:
        for draft in told:
            if draft.earlier:
                self.go_on_from(draft.earlier, draft.entry.digest)

    def _entries_of(self, ref: str, brief: str) -> list[Entry]:
        if form.stated_ref(data := self._read(ref) or b"") != ref:
            return [entry for piece in reversed(list(self._chain(data))) for entry in form.read(piece)]
        entries = list(form.read(to_text(data)))
        end = next((at for at, each in enumerate(entries, 1) if each.kind == "ctxd" and each.digest == brief), 0)
        return entries[:end]

    def _chain(self, data: bytes) -> Iterator[str]:
        for _ in range(MAX_CHAIN):
            if not form.is_of_a_chain(data):
                return
            yield (piece := to_text(data))
            data = ((earlier := form.earlier_in_chain(piece)) and self._read(earlier)) or b""

    def _catch_up(self, told: list[Draft], *, results_seen: bool = False) -> None:
        news = self._contents.news_in(told, results_seen=results_seen)
        # A history holds what no hook tells of. Those parts can only come after what followed them.
        spoken = (at for at, draft in enumerate(told) if not news[at] and draft.entry.kind in ("user", "model"))
        last_known = max(spoken, default=0)
        late = [draft for at, draft in enumerate(told[:last_known]) if news[at]]
        if is_misleading := any(draft.entry.kind in ("user", "model") for draft in late):
            self._add(drafts.mark("the parts from here to its next line took place earlier"))
        for draft in late:
            self._add(draft)
        if is_misleading:
            self._add(drafts.mark("the earlier parts end here"))
        last_call = max((at for at, draft in enumerate(told) if not news[at] and draft.entry.kind == "call"), default=0)
        for at, draft in enumerate(told[last_known:], last_known):
            if news[at] and at < last_call and draft.entry.kind == "model":  # or they would read as its conclusion
                self._add(replace(draft, entry=replace(draft.entry, heading="model, before a call above")))
            elif news[at]:
                self._add(draft)

    def _add(self, draft: Draft) -> None:
        entry = replace(draft.entry, turn=self._contents.turn_for(draft.entry), date=draft.entry.date or self.date)
        self._contents.add(entry)
        self.entries.append(entry)
        self.originals += draft.originals
