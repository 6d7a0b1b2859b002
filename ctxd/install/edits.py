"""The kinds of change that an install makes to one file. Each works on text, and raises ValueError on bad text.

`add` changes nothing that is already there. `remove` takes out only what `before`, the file
as it was before the install, did not have.
"""

import contextlib
from typing import Any

from msgspec import Struct

from ctxd.install import json_lists, toml_values


class _Edit(Struct, frozen=True, tag=True):
    path: str
    purpose: str  # for the user to read


class WholeFile(_Edit, frozen=True):
    content: str

    def add(self, text: str) -> str:
        return self.content

    def remove(self, text: str, before: str) -> str:
        return before


class JsonItems(_Edit, frozen=True):
    items: list[tuple[json_lists.Keys, Any]]
    comments: bool = False  # whether the file's reader allows them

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
