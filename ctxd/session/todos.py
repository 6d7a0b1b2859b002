"""The agent's open to-do items, read from its calls of a planning tool."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from ctxd.events import ToolResult
from ctxd.formats.fields import mapping, string
from ctxd.text import clip
from ctxd.tiers import calls

MAX_TODOS = 40
_MAX_TEXT_BYTES = 240
_MAX_ID_CHARS = 40

# Tools' names, in lower case and without separators.
_WRITES_LIST = re.compile(r"todos?(?:write|list)?|(?:write|update|set|manage)(?:todos?|todolist)|updateplan")
_CREATES_ONE = re.compile(r"(?:task|todo)create|trackercreatetask")
_UPDATES_ONE = re.compile(r"(?:task|todo)update|trackerupdatetask")
_LIST_KEYS = ("todos", "plan", "todoList", "items", "tasks")
_TEXT_KEYS = ("content", "step", "subject", "title", "text", "task", "description")
_CLOSED = frozenset({"completed", "complete", "done", "closed", "cancelled", "canceled", "deleted", "skipped"})
_NEW_ID = re.compile(r"""(?:#|\bid"?:? ?"?)([\w-]+)""", re.IGNORECASE)
_CHECKBOX = re.compile(r"^[ \t]*(?:[-*] )?\[([ xX-])\] (.+)", re.MULTILINE)
_CHECKBOX_STATUS = {" ": "pending", "-": "in_progress"}


class Todo(Struct, frozen=True, omit_defaults=True):
    text: str
    started: bool = False
    id: str = ""  # where the agent changes items one at a time


def after(todos: tuple[Todo, ...], result: ToolResult) -> tuple[Todo, ...]:
    """The open items once this call has succeeded."""
    if not result.tool or not result.input:
        return todos
    tool = _letters_of(result.tool)
    if _CREATES_ONE.fullmatch(tool):
        given = _NEW_ID.search(result.text[:200])
        return _changed(todos, result.input, given[1] if given else "")
    if _UPDATES_ONE.fullmatch(tool):
        return _changed(todos, result.input, _id_of(result.input))
    if not _WRITES_LIST.fullmatch(tool) or (items := _items(result.input)) is None:
        return todos
    if result.input.get("merge") is not True:
        todos = ()
    for item in items:
        todos = _changed(todos, item, _id_of(item) if "merge" in result.input else "")
    return todos


@lru_cache(maxsize=256)
def _letters_of(tool: str) -> str:
    return re.sub(r"[^a-z]", "", calls.tool_names(tool)[1].lower())


def _items(arguments: Mapping[str, Any]) -> list[Mapping[str, Any]] | None:
    for key in _LIST_KEYS:
        listed = arguments.get(key)
        if isinstance(listed, list):
            return [{"text": item} if isinstance(item, str) else mapping(item) for item in listed]
        if boxes := _CHECKBOX.findall(string(listed)):
            return [{"text": text, "status": _CHECKBOX_STATUS.get(mark, "done")} for mark, text in boxes]
    return None


def _id_of(item: Mapping[str, Any]) -> str:
    return str(item.get("taskId") or item.get("task_id") or item.get("id") or "")


def _changed(todos: tuple[Todo, ...], item: Mapping[str, Any], id: str) -> tuple[Todo, ...]:
    id = id[:_MAX_ID_CHARS]
    old = next((todo for todo in todos if id and todo.id == id), None)
    status = string(item.get("status")).lower().replace("-", "_")
    if status in _CLOSED or item.get("completed") is True or item.get("done") is True:
        return tuple(todo for todo in todos if todo is not old)
    keys = _TEXT_KEYS[:-1] if old else _TEXT_KEYS  # a new description does not rename an item
    text = next(filter(None, (string(item.get(key)).strip() for key in keys)), old.text if old else "")
    started = status == "in_progress" if status else bool(old and old.started)
    new = Todo(clip(text, _MAX_TEXT_BYTES), started, id)
    if old:
        return tuple(new if todo is old else todo for todo in todos)
    return (*todos, new)[:MAX_TODOS] if text else todos
