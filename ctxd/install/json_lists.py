"""Adds and removes list items in JSON text, and leaves every other character where it was."""

import json
import re
from typing import Any, NamedTuple

Keys = tuple[str, ...]

_STRING_OR_COMMENT = re.compile(r'"(?>[^"\\]|\\.)*+"|//[^\r\n]*|/\*.*?\*/', re.DOTALL)
_SPACE = " \t\r\n"
_GAP = re.compile(r"[ \t\r\n,:]*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str | None
    value: Any
    start: int  # of its key, if it has one
    value_start: int
    end: int


def parse(text: str, *, comments: bool) -> dict[str, Any]:
    """Raises ValueError."""
    document = json.loads(_without_comments(text) if comments else text) if text.strip() else {}
    if not isinstance(document, dict):
        raise ValueError("expected an object")
    return document


def items_at(document: dict[str, Any], keys: Keys) -> list[Any]:
    """The list there; empty if there is none. Raises ValueError when something else is in its way."""
    value: Any = document
    for depth, key in enumerate(keys, 1):
        if key not in value:
            return []
        value, expected = value[key], list if depth == len(keys) else dict
        if not isinstance(value, expected):
            raise ValueError(f"{'.'.join(keys[:depth])} is not {'a list' if expected is list else 'an object'}")
    return list(value)


def append(text: str, keys: Keys, item: object) -> str:
    """The text with `item` last in the list at `keys`, which is made if it is missing."""
    text = text if text.strip() else "{}\n"
    bare = _without_comments(text)
    opening, missing = _descend(bare, keys)
    members, closing = _members(bare, opening)
    if missing:
        item = [item]
        for key in reversed(missing[1:]):
            item = {key: item}
    label = f"{json.dumps(missing[0])}: " if missing else ""
    end = len(text[:closing].rstrip(_SPACE))  # after any comment
    if members and "\n" not in text[opening:closing]:
        return f"{text[:end]}, {label}{json.dumps(item, ensure_ascii=False)}{text[end:]}"
    newline = "\r\n" if "\r\n" in text else "\n"
    step = found[1] if (found := re.search(r'\n([ \t]+)"', bare)) else "  "
    outer = _indent_at(text, opening)
    indent = _indent_at(text, members[-1].start) if members else outer + step
    entry = f"\n{label}{json.dumps(item, indent=step, ensure_ascii=False)}".replace("\n", newline + indent)
    rest = text[end:] if "\n" in text[end:closing] else text[end:closing] + newline + outer + text[closing:]
    comma_at = members[-1].end if members else end
    return f"{text[:comma_at]}{',' if members else ''}{text[comma_at:end]}{entry}{rest}"


def remove(text: str, keys: Keys, item: object) -> str:
    """The text without the last `item` in the list at `keys`, which holds one."""
    bare = _without_comments(text)
    members, _ = _members(bare, _descend(bare, keys)[0])
    return _cut(text, bare, members, max(at for at, member in enumerate(members) if member.value == item))


def remove_if_empty(text: str, keys: Keys) -> str:
    bare = _without_comments(text)
    members, _ = _members(bare, _descend(bare, keys[:-1])[0])
    at = max(at for at, member in enumerate(members) if member.key == keys[-1])
    is_empty = not text[members[at].value_start + 1 : members[at].end - 1].strip()
    return _cut(text, bare, members, at) if is_empty else text


def _cut(text: str, bare: str, members: list[_Member], at: int) -> str:
    member = members[at]
    start = len(text[: member.start].rstrip(_SPACE))
    if at + 1 < len(members):
        comma = bare.index(",", member.end)
        return text[:start] + text[member.end : comma] + text[comma + 1 :]
    before, after = text[:start], text[member.end :]
    if bare[start - 1] != text[start - 1] and "\n" not in after[: len(after) - len(after.lstrip())]:
        before = text[: member.start]  # or a `//` comment would swallow what follows
    if at:
        comma = bare.index(",", members[at - 1].end)
        return before[:comma] + before[comma + 1 :] + after
    return before + (after.lstrip(_SPACE) if bare[start - 1] in "[{" else after)


def _without_comments(text: str) -> str:
    """Comments become spaces, so that positions stay the same."""
    return _STRING_OR_COMMENT.sub(lambda found: found[0] if found[0][0] == '"' else re.sub(r"\S", " ", found[0]), text)


def _descend(bare: str, keys: Keys) -> tuple[int, Keys]:
    """Where the deepest container on the way to `keys` opens, and the keys that are left."""
    opening = bare.index("{")
    for depth, key in enumerate(keys):
        starts = {member.key: member.value_start for member in _members(bare, opening)[0]}
        if key not in starts:
            return opening, keys[depth:]
        opening = starts[key]
    return opening, ()


def _members(bare: str, opening: int) -> tuple[list[_Member], int]:
    """What is in the object or list that opens here, and where it closes."""
    members, at = [], _skip(bare, opening + 1)
    while bare[at] not in "]}":
        key, start = None, at
        if bare[opening] == "{":
            key, key_end = _decode(bare, at)
            at = _skip(bare, key_end)
        value, end = _decode(bare, at)
        members.append(_Member(key, value, start, at, end))
        at = _skip(bare, end)
    return members, at


def _skip(bare: str, at: int) -> int:
    gap = _GAP.match(bare, at)
    return gap.end() if gap else at


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]
