"""What Codex adds to the items of the Responses API: who wrote a text, and how a command ended."""

import json
import re
from contextlib import suppress

from ctxd.events import Author
from ctxd.formats.fields import Json, integer, mapping, string

_AUTHORS: dict[str, Author] = {"compaction.summary": "model", "shell.user_command": "tool"}
_EXITED = "Process exited with code"
_EXIT_CODE = re.compile(rf"^(?:{_EXITED}|Exit code:) (-?\d{{1,5}})$", re.MULTILINE)
_OUTPUT_FOLLOWS = "\nOutput:\n"
_HEADER_CHARS = 200


def authored_blocks(message: Json) -> list[tuple[Author | None, object]]:
    """Each block of a message in the user's role, with its author where Codex says that this was no person.

    Recent versions give a kind for each block. What came in as the user's input may still hold an editor's selection
    or a brief, so it is left to be judged.
    """
    content = message.get("content")
    blocks = content if isinstance(content, list) else [{"type": "input_text", "text": string(content)}]
    kinds = mapping(message.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds")
    if not isinstance(kinds, list) or len(kinds) != len(blocks):
        return [(None, block) for block in blocks]
    return [(_author_of(string(kind)), block) for kind, block in zip(kinds, blocks, strict=True)]


def _author_of(kind: str) -> Author | None:
    source, is_named, _ = kind.partition(".")
    return _AUTHORS.get(kind, "agent") if is_named and source != "user" else None


def with_exit_code(output: str, exit_code: int) -> str:
    """A command's result, as Codex writes it."""
    return f"{_EXITED} {exit_code}{_OUTPUT_FOLLOWS}{output}"


def output_and_exit_code(text: str) -> tuple[str, int | None]:
    """Early versions wrapped both in JSON. Later ones put a header above the output, and that header stays."""
    if text.startswith('{"output":'):
        with suppress(ValueError, RecursionError):
            wrapped = json.loads(text)
            if isinstance(wrapped["output"], str) and "metadata" in wrapped:
                return wrapped["output"], integer(mapping(wrapped["metadata"]).get("exit_code"))
    stated = _EXIT_CODE.search(text[:_HEADER_CHARS].partition(_OUTPUT_FOLLOWS)[0])
    return text, int(stated[1]) if stated else None
