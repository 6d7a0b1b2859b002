"""The kinds of change that an install makes to one file. Each works on text, and raises ValueError on bad text.

`add` changes nothing that is already there. `remove` takes out only what `before`, the file
as it was before the install, did not have. `found_in` gives the edit that an install which left no receipt made.
"""

import contextlib
import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxd.install import json_lists, toml_values

_OUR_HEADER = re.compile(r"(//|#) Written by `ctxd install ")


class _Edit(Struct, frozen=True, tag=True):
    path: str
    purpose: str  # for the user to read

    def found_in(self, text: str) -> "Edit | None":
        return None


class WholeFile(_Edit, frozen=True):
    content: str

    def add(self, text: str) -> str:
        return self.content

    def remove(self, text: str, before: str) -> str:
        return before

    def found_in(self, text: str) -> "Edit | None":
        return replace(self, content=text) if _OUR_HEADER.match(text) else None


class JsonItems(_Edit, frozen=True):
    items: list[tuple[json_lists.Keys, Any]]
    comments: bool = False  # whether the file's reader allows them
    retired: list[tuple[json_lists.Keys, Any]] = []  # what earlier versions added, and must not be left behind

    def add(self, text: str) -> str:
        for keys, item in self.items:
            if item not in self.items_at(text, keys):
                text = json_lists.append(text, keys, item)
        return text

    def remove(self, text: str, before: str) -> str:
        earlier = json_lists.parse(before, comments=self.comments)
        for keys, item in reversed(self.items):
            if item in self.items_at(text, keys) and item not in json_lists.items_at(earlier, keys):
                text = json_lists.remove(text, keys, item)
                while keys and not _has(earlier, keys) and text != (text := json_lists.remove_if_empty(text, keys)):
                    keys = keys[:-1]
        return text

    def found_in(self, text: str) -> "Edit | None":
        """The first item must be one that nobody would write by hand."""
        keys, item = self.items[0]
        return replace(self, items=self.items + self.retired) if item in self.items_at(text, keys) else None

    def items_at(self, text: str, keys: json_lists.Keys) -> list[Any]:
        return json_lists.items_at(json_lists.parse(text, comments=self.comments), keys)


class TomlValues(_Edit, frozen=True):
    values: list[tuple[toml_values.Keys, str]]

    def add(self, text: str) -> str:
        for keys, value in self.values:
            text = toml_values.assign(text, keys, value)
        return text

    def remove(self, text: str, before: str) -> str:
        for keys, value in reversed(self.values):
            if toml_values.value_at(text, keys) == value != toml_values.value_at(before, keys):
                text = toml_values.unset(text, keys)
        return text


Edit = WholeFile | JsonItems | TomlValues


def _has(document: Any, keys: json_lists.Keys) -> bool:
    with contextlib.suppress(KeyError):
        for key in keys:
            document = document[key]
        return True
    return False
