"""Reads a history's messages, and finds the calls and results that an agent with no tool calls writes as text.

An action counts only together with the observation that follows it. Both come with the same request, so a message
never reads differently in a later one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxd.formats.calls import REMOVED
from ctxd.formats.conventions import MAX_OBSERVATIONS, Convention, Observation, Span
from ctxd.formats.slots import as_json
from ctxd.framing import jsontext
from ctxd.history import (
    MAX_INSTRUCTIONS_BYTES,
    Access,
    Called,
    Change,
    History,
    Message,
    Opaque,
    ParsedMessage,
    Part,
    Result,
    Words,
)
from ctxd.refs import to_text

UNREADABLE = "unreadable message"


class Read(Struct, frozen=True):
    message: Message
    plain: ParsedMessage  # as its API has it
    parsed: ParsedMessage
    spans: tuple[Span, ...] = ()  # where the two differ, the stretch of a plain part that each parsed part is
    depends_on_neighbours: bool = True


class _Found(Struct, frozen=True):
    observations: Sequence[Observation] = ()
    fillers: tuple[str, ...] = ()
    is_staged: bool = False
    appended_at: int | None = None  # in the last text


class Dialogue:
    def __init__(self, history: History, conventions: Sequence[Convention]) -> None:
        self._history = history
        self._known = [each for each in conventions if each.beside_tools or not history.has_tools]
        self._plain: dict[int, tuple[Message, ParsedMessage]] = {}
        self._found: dict[int, _Found] = {}

    def read(self, index: int) -> Read:
        message, plain = self._as_plain(index)
        if not (texts := _texts(plain)):
            return Read(message, plain, plain, depends_on_neighbours=False)
        if self._is_staged(index, texts):
            return Read(message, plain, replace(plain, role="system", access="staged"))
        if plain.role == "assistant":
            acted = [each for each in self._found_in(index + 1).observations if each.action]
            return _split(message, plain, acted, _actions(acted, texts)) if acted else Read(message, plain, plain)
        found = self._found_in(index)
        placed = [*_results(found.observations, texts), *_appended(found.appended_at, texts)]
        return _split(message, plain, found.observations, placed) if placed else Read(message, plain, plain)

    @cached_property
    def _prompt(self) -> str:
        if self._history.has_tools or self._as_plain(0)[1].role != "system":
            return self._history.instructions
        return self._history.messages[0][:MAX_INSTRUCTIONS_BYTES].decode(errors="ignore")

    @cached_property
    def _own(self) -> Convention | None:
        return next((each for each in self._known if each.own_prompt and each.own_prompt.search(self._prompt)), None)

    @cached_property
    def _conventions(self) -> list[Convention]:
        if self._own:
            return [self._own]
        return [each for each in self._known if not each.instructions or each.instructions.search(self._prompt)]

    def _is_staged(self, index: int, texts: Mapping[int, Words]) -> bool:
        if self._as_plain(index)[1].role == "user":
            return self._found_in(index).is_staged
        before = self._found_in(index - 1)
        return before.is_staged or "".join(each.text for each in texts.values()).strip() in before.fillers

    def _found_in(self, index: int) -> _Found:
        if index not in self._found:
            self._found[index] = self._search(index)
        return self._found[index]

    def _search(self, index: int) -> _Found:
        if not (self._conventions and (texts := self._texts_by("user", index))):
            return _Found()
        said = "".join(self._texts_by("assistant", index - 1)[-1:])
        appended = self._own and self._own.appended and self._own.appended.search(texts[-1])
        appended_at = appended.start() if appended else None
        texts[-1] = texts[-1][:appended_at]
        for convention in self._conventions:
            if convention.is_staged and convention.is_staged(texts[0], self._reply_to(index)):
                return _Found(is_staged=True)
            if observations := convention.observations(said, texts):
                return _Found(_within_limit(observations), convention.fillers, appended_at=appended_at)
        return _Found(appended_at=appended_at)

    def _reply_to(self, index: int) -> str:
        return "".join(self._texts_by("assistant", index + 1))

    def _texts_by(self, role: str, index: int) -> list[str]:
        if not 0 <= index < len(self._history.messages) or (plain := self._as_plain(index)[1]).role != role:
            return []
        return [each.text for each in _texts(plain).values()]

    def _as_plain(self, index: int) -> tuple[Message, ParsedMessage]:
        if index not in self._plain:
            data = self._history.messages[index]
            try:
                message = jsontext.decode(data, exact=True)
                self._plain[index] = message, self._history.shape.read(message)
            except (ValueError, RecursionError, jsontext.Unreadable):  # no edit or brief can reach it
                self._plain[index] = {}, ParsedMessage("tool", (Opaque(to_text(data)),), UNREADABLE)
        return self._plain[index]


def _within_limit(observations: Sequence[Observation]) -> Sequence[Observation]:
    """The first observations. The others stay as they are, but must not pass for the user's words."""
    if len(observations) <= MAX_OBSERVATIONS:
        return observations
    *first, last = observations[:MAX_OBSERVATIONS]
    beyond = (span for each in observations[MAX_OBSERVATIONS:] for span in (*each.frame, each.output))
    return [*first, last._replace(frame=(*last.frame, *beyond))]


def in_plain_terms(read: Read, changes: Mapping[int, Change]) -> Mapping[int, Change]:
    """Changes to the parsed parts, as changes to the plain ones."""
    if not read.spans:
        return changes
    plain: dict[int, Change] = {}
    for at in sorted(changes, reverse=True):  # from the end, so that the earlier spans still hold
        (whole, start, end), part, change = read.spans[at], read.parsed.parts[at], changes[at]
        if not isinstance(words := read.plain.parts[whole], Words) or change is None:
            plain[whole] = change
            continue
        text, new = str(plain.get(whole, words.text)), _in_words(part, change) if isinstance(change, dict) else change
        ending = "\n" * (text.endswith("\n", start, end) and not new.endswith("\n"))
        plain[whole] = text[:start] + new + ending + text[end:]
    return plain


def _in_words(action: Part, stub: dict[str, Any]) -> str:
    """An action's stub as prose. A model that copies it gets a format error, and writes no mark into a file."""
    assert isinstance(action, Called)
    rest = {key.removeprefix("ctxd_"): value for key, value in stub.items() if key != REMOVED}
    return f"[ctxd: here you used {action.call.tool}{f' with {as_json(rest)}' if rest else ''}]\n{stub[REMOVED]}"


def _texts(plain: ParsedMessage) -> dict[int, Words]:
    """Its words, by their index among its parts. Empty for a system message, or one with calls or results."""
    if plain.role not in ("user", "assistant") or plain.has_calls_or_results:
        return {}
    return {at: part for at, part in enumerate(plain.parts) if isinstance(part, Words)}


_Placed = tuple[Span, Part | None]  # by the index of a plain part. None stands for a frame


def _actions(observations: Sequence[Observation], texts: Mapping[int, Words]) -> Iterator[_Placed]:
    last = max(texts)
    for each in observations:
        assert each.action
        yield Span(last, *each.action), Called(each.call, texts[last].fixed)


def _results(observations: Sequence[Observation], texts: Mapping[int, Words]) -> Iterator[_Placed]:
    indexes = list(texts)
    for each in observations:
        yield from ((span._replace(text=indexes[span.text]), None) for span in each.frame)
        at, start, end = indexes[each.output.text], each.output.start, each.output.end
        if not each.action:
            yield Span(at, start, start), Called(each.call, fixed=True)
        text, id = texts[at].text[start:end], each.call.id or None
        yield Span(at, start, end), Result(text, id, None, each.exit_code, each.failed, texts[at].fixed)


def _appended(start: int | None, texts: Mapping[int, Words]) -> Iterator[_Placed]:
    if start is not None:
        yield Span(last := max(texts), start, len(texts[last].text)), None


def _split(
    message: Message, plain: ParsedMessage, observations: Sequence[Observation], placed: Iterable[_Placed]
) -> Read:
    by_part = defaultdict[int, list[_Placed]](list)
    for each in sorted(placed, key=lambda each: each[0]):
        by_part[each[0].text].append(each)
    pieces = [piece for at, part in enumerate(plain.parts) for piece in _pieces(at, part, by_part[at])]
    parts = tuple(part for _, part in pieces)
    role = "tool" if plain.role == "user" and not any(isinstance(part, Words) for part in parts) else plain.role
    parsed = replace(plain, role=role, parts=parts, access=_access_in(observations))
    return Read(message, plain, parsed, tuple(span for span, _ in pieces))


def _access_in(observations: Sequence[Observation]) -> Access | None:
    if any(each.follows_links for each in observations):
        return "links"
    if any(each.action for each in observations):
        return "actions"
    return "words" if observations else None  # the agent ran it, so the call is no sign of a tool


def _pieces(at: int, part: Part, placed: list[_Placed]) -> Iterator[tuple[Span, Part]]:
    """The calls and results in one plain part, and the words between them."""
    if not (placed and isinstance(part, Words)):
        yield Span(at, 0, len(part.text) if isinstance(part, Words) else 0), part
        return
    done, length = 0, len(part.text)
    for span, piece in (*placed, (Span(at, length, length), None)):
        if words := (between := part.text[done : span.start]).strip():
            start = done + len(between) - len(between.lstrip())
            yield Span(at, start, start + len(words)), replace(part, text=words)
        if piece:
            yield span, piece
        done = max(done, span.end)
