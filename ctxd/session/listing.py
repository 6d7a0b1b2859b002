"""A session as a list shows it: its task, and a short id by which a person can name it."""

import re
from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct

from ctxd.errors import CtxdError
from ctxd.refs import ref_of, to_bytes
from ctxd.session import substance
from ctxd.session.journal import Journal
from ctxd.session.masking import mask_keys
from ctxd.session.record import Record
from ctxd.text import plain

MAX_REQUEST_CHARS = 500
_ID_CHARS, _WHOLE_ID_CHARS = 8, 24
_TYPABLE = re.compile(r"\w(?:[\w.:-]*\w)?", re.ASCII)
_FAMILY = re.compile(r"(?:gateway-|private-|ses_)?")  # opens many names, and so tells none apart


class Listed(Struct):
    """The shape of a session in `ctxd sessions --json`."""

    session: str
    id: str
    agent: str | None  # such as `codex`
    folder: str | None
    request: str | None
    active_at: float
    has_work: bool  # false for one that "continue" passes over
    continues: str | None  # the session that it took over from


class UnknownSession(CtxdError):
    """No session has that name, or several do."""


def listed(records: Sequence[Record]) -> list[Listed]:
    ids = short_ids([record.session for record in records])
    return [
        Listed(
            session=each.session,
            id=ids[each.session],
            agent=each.program,
            folder=each.cwd,
            request=request_of(each.journal),
            active_at=each.active_at,
            has_work=has_work(each),
            continues=each.continues,
        )
        for each in records
    ]


def has_work(record: Record) -> bool:
    return not record.is_idle_heir and substance.is_real(record.journal)


def request_of(journal: Journal) -> str | None:
    request = substance.opening_request(journal)
    return shortened(mask_keys(request.text.strip()), MAX_REQUEST_CHARS) if request else None


def shortened(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[: chars - 1].rstrip()}…"


def on_one_line(text: str, chars: int) -> str:
    return shortened(plain(" ".join(text.split())), chars)


def short_ids(names: Sequence[str]) -> dict[str, str]:
    """For each name, a start of it that no other has. Some agents' names open with the time, and share much."""
    ordered = sorted({_typable(name): name for name in names}.items())
    ids = {}
    for at, (whole, name) in enumerate(ordered):
        beside = [other for other, _ in ordered[max(0, at - 1) : at + 2] if other != whole]
        shared = max((_shared_chars(whole, other) for other in beside), default=0)
        family = len(found[0]) if (found := _FAMILY.match(whole)) else 0
        length = max(family + _ID_CHARS, shared + 1) if len(whole) > _WHOLE_ID_CHARS else len(whole)
        while not _TYPABLE.fullmatch(whole[:length]):
            length += 1
        ids[name] = whole[:length]
    return ids


def named(start: str, names: Sequence[str], *, whole: bool = False) -> str:
    """The one that is called so, or else the one that starts so. Raises UnknownSession."""
    if exact := next((name for name in names if start in (name, _typable(name))), None):
        return exact
    fitting = [] if whole or not start else [name for name in names if name.lower().startswith(start.lower())]
    quoted = repr(start[:80])
    if len(fitting) > 1:
        some = " and ".join(map(short_ids(names).__getitem__, fitting[:2]))
        raise UnknownSession(f"{len(fitting)} sessions start with {quoted}, such as {some}")
    if not fitting:
        raise UnknownSession(f"this project has no session {quoted}; `ctxd sessions` lists them")
    return fitting[0]


def ago(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int(seconds // length)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def _shared_chars(one: str, other: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _typable(name: str) -> str:
    """A program may call a session anything."""
    return name if _TYPABLE.fullmatch(name) else ref_of(to_bytes(name))[:_ID_CHARS]
