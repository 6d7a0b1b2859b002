"""Roo Code's XML tools are Cline's, but one call may name several files, and a command's ending has other words."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from ctxd.agents.cline import convention as cline
from ctxd.formats.calls import MAX_PATCHED_FILES, tool_call
from ctxd.formats.conventions import MAX_OBSERVATIONS, Convention, Observation, Span
from ctxd.formats.fields import mapping, string

_MAX_FILES = MAX_OBSERVATIONS // 2  # the rest stay with the last of them
_EXECUTED = "Command executed in terminal "
_ENDING = re.compile(
    rf"{_EXECUTED}[^\n]*?'\. (?:Command execution was not successful[^\n]*+\n)?"
    r"(?:Exit code: (?:(?P<code>-?\d{1,9})|<undefined[^\n]*+)|(?P<signal>Process terminated [^\n]*+))\nOutput:\n?"
)
_PATH = re.compile(r"<file>\s*+<path>([^<\n]{1,1024})</path>")
# Each line of a file opens with its number, so no file can hold this.
_FILE = re.compile(
    r'^<file><path>(?P<path>[^<\n]{1,1024})</path>\n?(?:<content lines="(?P<lines>[\d-]++)">\n|(?P<error><error>))?',
    re.MULTILINE,
)
_END_OF_FILE = re.compile(r"(?:</content>\n)?(?:</error>)?</file>\n(?:</files>\s*+)?\Z")


def _observations(said: str, texts: Sequence[str]) -> list[Observation]:
    if "<args>" not in said and not any(_EXECUTED in text or "<files>\n<file>" in text for text in texts):
        return []
    return [own for each in cline.observations(said, texts) for own in _as_roos(each, texts[each.output.text])]


def _as_roos(found: Observation, text: str) -> Iterator[Observation]:
    call, (_, start, end) = found.call, found.output
    if call.tool == "execute_command" and (ending := _ENDING.match(text, start, end)):
        found = found._replace(output=found.output._replace(start=ending.end()), frame=(*found.frame, found.output))
        yield found._replace(exit_code=int(ending["code"]) if ending["code"] else None, failed=bool(ending["signal"]))
    elif (
        call.tool == "read_file" and text.startswith("<files>\n<file><path>", start) and _FILE.search(text, start, end)
    ):
        yield from _each_file(found, text)
    elif paths := _PATH.findall(string(mapping(call.input).get("args")))[:MAX_PATCHED_FILES]:
        patched = tuple(paths) if call.tool == "apply_diff" and len(paths) > 1 else ()
        named = replace(call, path=paths[0], input={"path": paths[0], **mapping(call.input)})
        yield found._replace(call=replace(call, patched=patched) if patched else named)
    else:
        yield found


def _each_file(found: Observation, text: str) -> Iterator[Observation]:
    """Makes each file a read of its own, so that a cut can keep one and set another aside."""
    index, start, end = found.output
    files = list(islice(_FILE.finditer(text, start, end), _MAX_FILES))
    for at, (file, stop) in enumerate(zip(files, [*(each.start() for each in files[1:]), end], strict=True)):
        closing = _END_OF_FILE.search(text, max(file.end(), stop - 64), stop)
        yield found._replace(
            call=tool_call(f"{found.call.id}.{at}", "read_file", {"path": file["path"], "lines": file["lines"]}),
            action=None if at else found.action,
            output=Span(index, file.end(), closing.start() if closing else stop),
            frame=() if at else (*found.frame, found.output),
            failed=bool(file["error"]),
        )


CONVENTION = Convention(_observations)
