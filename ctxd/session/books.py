"""What one agent's session counts and writes down for `ctxd status` and `ctxd report`."""

from msgspec.structs import replace

from ctxd.events import Signal
from ctxd.refs import to_bytes
from ctxd.session import ledger
from ctxd.session.names import PROBE
from ctxd.session.record import MAX_RECENT_SIGNALS, PastSignal
from ctxd.session.room import Room


class Books:
    def __init__(self, room: Room) -> None:
        self._room, self._record = room, room.record

    def enter(self, entry: ledger.Entry) -> None:
        record = self._record
        if not record.session.startswith(PROBE):
            name = record.session if record.is_worth_keeping else ledger.UNNAMED
            self._room.shared.enter(name, replace(entry, agent=record.agent) if record.agent else entry)

    def count(self, **increments: int) -> None:
        """Adds to the store's totals."""
        if not self._record.session.startswith(PROBE):
            self._room.shared.counts.update(increments)

    def save(self, **increments: int) -> None:
        """Adds to the session's savings too."""
        savings = self._record.savings
        for name, increment in increments.items():
            setattr(savings, name, getattr(savings, name) + increment)
        self.count(**increments)

    def fired(self, signal: Signal) -> Signal:
        record = self._record
        past = PastSignal(record.active_at, signal.signal, signal.reason, signal.percent)
        record.signals = (*record.signals, past)[-MAX_RECENT_SIGNALS:]
        self.count(**{f"signals_{signal.signal}": 1})
        return signal

    def see_words(self, text: str) -> None:
        record = self._record
        if record.is_worth_keeping and not self._room.shared.seen_before(record.session, record.agent, text):
            self.enter(ledger.Words(size=len(to_bytes(text))))

    def see_fetch(self, fetch: ledger.Fetch) -> None:
        self.save(fetched_bytes=fetch.size)
        self._record.fetched.add(fetch)
        self.enter(fetch)

    def take_back_fetch(self, fetch: ledger.Fetch) -> None:
        (self.save if self._record.fetched.take_back(fetch) else self.count)(fetched_bytes=-fetch.size)
        self.enter(ledger.Recounted(id=fetch.id or ""))

    def see_fallback(self) -> None:
        """Something failed, and an event went on unchanged."""
        self.count(fallbacks=1)
