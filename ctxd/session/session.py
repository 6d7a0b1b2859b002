"""One agent of one session: what it has said and done, and the parts that keep the rest of its state."""

from copy import deepcopy

from msgspec.structs import asdict, replace

from ctxd.events import (
    Compacted,
    Compacting,
    Event,
    Failure,
    Forked,
    ModelSeen,
    Outcome,
    Said,
    Sent,
    ToolCall,
    ToolResult,
    Usage,
)
from ctxd.recent import remember
from ctxd.refs import random_ref, to_bytes
from ctxd.session import calls, ledger, substance
from ctxd.session.answer import Answer
from ctxd.session.books import Books
from ctxd.session.heard import Heard
from ctxd.session.journal import Journal
from ctxd.session.meter import Meter
from ctxd.session.names import bounded_name
from ctxd.session.notebook import Notebook
from ctxd.session.outcomes import with_stated_ending
from ctxd.session.record import Record
from ctxd.session.room import Room
from ctxd.session.shared_state import SharedState
from ctxd.tiers.focus import Focus

_ACKNOWLEDGEMENT_CHARS = 40  # a model's message of at most this length is no work of the session's own
_MAX_FOLDERS = 32  # in which one session's name has a transcript


class Session:
    """Others may read `record`. Only the session and its parts write it."""

    def __init__(self, record: Record, shared: SharedState) -> None:
        self.record = record
        self.key = self.name, self.agent = record.session, record.agent
        self.room = Room(record, shared)
        self.books = Books(self.room)
        self.meter = Meter(self.room, self.books)
        self.notebook = Notebook(self.room, self.books)
        self.folder = next(reversed(record.transcripts), record.cwd or "")  # of the latest event
        self.is_disowned = False

    @property
    def journal(self) -> Journal:
        """A copy for a brief."""
        journal = self.record.journal
        return replace(journal, notes=None if self.record.notes.are_rewound else journal.notes)

    @property
    def is_beginning(self) -> bool:
        """Whether it has no past but a greeting or the like. Of a resumed one, ctxd may know only the size."""
        record = self.record
        if record.gauge.reported and substance.only_asks_to_carry_on(record.journal):
            return False
        return not (record.continues or substance.has_begun(record.journal))

    @property
    def has_own_work(self) -> bool:
        return not self.record.is_idle_heir and substance.has_begun(self.record.journal)

    def take_over(self, earlier: "Session") -> None:
        self.record.journal = replace(deepcopy(earlier.journal), transcript=None)
        self.record.continues, self.record.is_idle_heir = earlier.name, True

    def see_place(self, project: str, process: str | None) -> None:
        self.record.project, self.record.process = self.record.project or project, process

    def catch_up(self, stored: Record) -> None:
        """Another engine has taken the session further. The record changes in place, since its parts hold it."""
        for name, value in asdict(stored).items():
            setattr(self.record, name, value)

    def disown(self) -> None:
        """The store has changed under it. Work in hand may finish, and nothing more of it reaches the store."""
        self.room.shared, self.is_disowned = SharedState(self.room.config), True

    def wake(self, event: Event, now: float) -> None:
        """Call this first for every event."""
        record, room = self.record, self.room
        if event.branch:
            self.meter.switch_to(event.branch)
        room.forget_outdated(event.server, now)
        if room.main:
            room.main.forget_outdated(None, now)
        record.active_at = now
        if not record.cwd:
            record.cwd, record.is_programs = event.cwd or (room.main or room).record.cwd, event.is_programs
        if event.program:
            record.program = event.program
        if event.model:
            record.gauge.see_model(bounded_name(event.model))
        self.folder = self.folder_of(event) or self.folder

    def folder_of(self, event: Event) -> str | None:
        """Whose project gets the event's texts. A program may use one session's name in many projects."""
        began = main.record if (main := self.room.main) and main.record.cwd else self.record
        return event.cwd if event.is_programs and began.is_programs else began.cwd

    def see(self, event: Event) -> Outcome:
        """Any event that needs nothing of the store."""
        record, shared = self.record, self.room.shared
        match event:
            case Usage():
                return Outcome(signal=self.meter.see_usage(event))
            case Failure():
                return Outcome(signal=self.meter.see_failure(event))
            case Sent():
                self.meter.see_sent(event.spoken_chars)
            case ToolCall():
                shared.calls.put(hash((self.name, event.id)), calls.bounded(replace(event, id="")))
                shared.argument_bytes.put(hash((self.name, event.id)), calls.argument_bytes(event))
            case Said():
                record.journal.note_words(event.text)
                self.books.see_words(event.text)
                record.is_idle_heir &= len(event.text) <= _ACKNOWLEDGEMENT_CHARS
            case ModelSeen():
                record.gauge.stated_window = event.window or record.gauge.stated_window
                if event.limit:
                    record.gauge.see_limit(event.limit, was_cut=record.cuts > 0)
            case Compacting():
                self.room.see_compacting(event.added_bytes)
            case Forked():
                shared.measures.fork(record, event.parent)
            case Compacted():
                if event.id and shared.seen_before(self.name, self.agent, event.id):
                    return Outcome(repeat=True)
                record.gauge.see_compaction()
                record.was_compacted = True
                record.notes.start_again(self.room.saved_tokens)
                self.books.enter(ledger.Compaction())
        return Outcome()

    def hear(self, heard: Heard, *, from_start: bool = False) -> list[bytes]:
        """The latest texts in the user's role, or all of them. Returns the messages to store, for the brief's links."""
        journal = self.record.journal
        task, unstored = journal.task, heard.tell(journal, from_start=from_start)
        if self.record.is_idle_heir and journal.task and journal.task != task:
            self.record.is_idle_heir = not substance.has_subject(journal.task)
        if heard.latest_text:
            self.books.see_words(heard.latest_text)
        if self.meter.is_stopped and journal.task != task:  # another request gets a retry of its own
            self.record.gauge.overflows = 0
        return list(map(to_bytes, unstored))

    def transcript_ref(self) -> tuple[str, bool]:
        """Its transcript's ref, and whether that is new. It is random, since whoever knows a ref may read it."""
        refs = self.record.transcripts
        known = refs.get(self.folder) or refs.pop("", None)
        remember(refs, self.folder, ref := known or random_ref(), _MAX_FOLDERS)
        return ref, not known

    def see_transcript_told(self, ref: str, now: float) -> None:
        remember(self.record.told_at, ref, now, _MAX_FOLDERS)

    def see_past_result(self, result: ToolResult) -> None:
        """Notes for the brief a result that the model had before ctxd joined the session."""
        self._note_in_journal(with_stated_ending(calls.bounded(result)), Answer(len(result.text)))
        self.record.journal.forget_slips()

    def joined(self, result: ToolResult) -> ToolResult:
        """The result, with what it lacks taken from its call."""
        key = hash((self.name, result.id))
        call = self.room.shared.calls.get(key) if result.id else None
        if result.input and result.id:
            self.room.shared.argument_bytes.put(key, calls.argument_bytes(result))
        return calls.bounded(calls.joined(result, call) if call else result)

    def focus(self, result: ToolResult) -> Focus:
        request = self.record.journal.task
        return Focus.of(result, request.text if request else None, self.record.fetched.room_for(result))

    def see_result(self, result: ToolResult, answer: Answer, *, fetched: bool) -> Outcome:
        """`fetched` says that the output came from the store."""
        if result.keep != "bound for a program":
            self.meter.see_output(len(answer.text or result.text))
        sighting = self.name, result.id, result.path, fetched, answer.ref or result.text
        if (result.id and self.room.shared.seen_before(*sighting)) or answer.repeat:
            return Outcome(answer.text, repeat=True)
        self._note_in_journal(result := with_stated_ending(result), answer)
        if result.keep == "bound for a program":
            return Outcome()
        shown_bytes = result.shown_bytes or answer.size
        sent_bytes = len(answer.text.encode()) if answer.text else shown_bytes
        if answer.ref or self.record.is_worth_keeping:
            known = self.room.shared.argument_bytes.pop(hash((self.name, result.id)))
            self.books.enter(ledger.output(result, answer, known or calls.argument_bytes(result), fetched=fetched))
        if answer.text:
            self.books.save(outputs=1, original_bytes=shown_bytes, replacement_bytes=sent_bytes)
        self.record.gauge.see_output(sent_bytes)
        return Outcome(answer.text)

    def _note_in_journal(self, result: ToolResult, answer: Answer) -> None:
        self.record.is_idle_heir = False
        # The main agent's brief lists what its sub-agents changed too.
        if (main := self.room.main) and (result.path or result.patched or result.command):
            main.record.active_at = self.record.active_at
            main.record.journal.note_change(result)
        quote = (answer.quote or result.text) if result.has_failed and not answer.text else ""
        self.record.journal.note_change(result)
        self.record.journal.note_result(result, answer.ref if answer.text else None, quote)
