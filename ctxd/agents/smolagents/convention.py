"""Python code or a list of calls, and then an observation, an error or both. By default no shell is among the tools.

smolagents joins the messages that follow each other in one role, so one text may hold several.
"""

import ast
import builtins
import json
import keyword
import re
from collections.abc import Sequence
from contextlib import suppress

from ctxd.events import ToolCall
from ctxd.formats.calls import tool_call
from ctxd.formats.conventions import Convention, Observation, Span
from ctxd.formats.fields import mapping, string
from ctxd.session.verdicts import is_bad, verdict_of
from ctxd.tiers.calls import is_read

_INTERPRETER = "python_interpreter"
_MAX_LIST_CHARS = 2**18

_LISTED = re.compile(r"^Calling tools:\n(\[\{'id': [^\n]*+)\s*+\Z", re.MULTILINE)
_AROUND_CODE = (("<code>", "</code>"), ("```python\n", "\n```"), ("```py\n", "\n```"))
_CALLED = re.compile(r"(?<![\w.])(?<!def )([A-Za-z_]\w{0,63}+)\(")
_OPENING = re.compile(r"Observation:\n(?P<logs>Execution logs:\n)?|(?:Call id: \S++\n)?(?P<error>Error:\n)")
_RETRY = re.compile(r"\nNow let's retry: take care not to repeat previous errors! [^\n]*+\s*+\Z")
_LAST_OUTPUT = "Last output from code snippet:\n"
_NEW_TASK = "\nNew task:\n"
_OUT_OF_STEPS = re.compile(rf"\nError:\nReached max steps\.\n[^\n]*+\n(?={_NEW_TASK})")
# What it adds when it asks for a new plan or a last answer.
_ASKS = ("\nNow write your updated facts below", "\nBased on the above, please provide an answer to the following")


def _observations(said: str, texts: Sequence[str]) -> list[Observation]:
    text = texts[0]
    if not (opening := _OPENING.match(text)):
        return []
    call, action, is_listed = _action_in(said)
    end = _start_of_new_task(text, call)
    asked = max(text.rfind(each, 0, end) for each in _ASKS)
    retry = _RETRY.search(text, 0, asked if asked >= 0 else end)
    if not (is_listed or opening["logs"] or (opening["error"] and retry)):
        return []
    printed = text[opening.end() : retry.start() if retry else asked if asked >= 0 else end]
    output = Span(0, opening.end(), opening.end() + len(printed.removesuffix(f"{_LAST_OUTPUT}None")))
    failed = bool(retry) or (not is_read(call.tool, None) and is_bad(verdict_of(printed)))  # no exit code tells
    return [Observation(call, action, output, (Span(0, 0, end),), failed=failed)]


def _action_in(said: str) -> tuple[ToolCall, tuple[int, int] | None, bool]:
    """The call, its place, and whether smolagents listed it. The place includes that list, which repeats the code."""
    listed = _LISTED.search(said)
    own = said[: listed.start()] if listed else said
    for opening, closing in _AROUND_CODE:
        if 0 <= (start := own.find(opening)) < (end := own.rfind(closing)):
            call = _running(own[start + len(opening) : end].strip())
            return call, (start, listed.end() if listed else end + len(closing)), bool(listed)
    if listed and (listed_call := _first_of(listed[1])):
        return listed_call, listed.span(), True
    return tool_call(None, _INTERPRETER, None), None, bool(listed)


def _running(code: str) -> ToolCall:
    """Code that calls one tool goes by that tool's name, which says what its output is."""
    tools = set(_CALLED.findall(code)).difference(dir(builtins), keyword.kwlist)
    return tool_call(None, tools.pop() if len(tools) == 1 else _INTERPRETER, {"code": code})


def _first_of(listed: str) -> ToolCall | None:
    """The outputs of several calls come as one text, so the others count among the first one's arguments."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        first, *others = (mapping(mapping(each).get("function")) for each in ast.literal_eval(listed[:_MAX_LIST_CHARS]))
        given, name = first.get("arguments"), first.get("name")
        if name == _INTERPRETER and isinstance(given, str):
            return _running(given)
        arguments = mapping(given) or {"input": string(given)}
        return tool_call(None, name, json.dumps(arguments | ({"other_calls": others} if others else {})))
    return None


def _start_of_new_task(text: str, call: ToolCall) -> int:
    """A task follows only the end of a run, and never lies among what the code printed. Else the text's length."""
    after = max(0, text.rfind(_LAST_OUTPUT))
    if out_of_steps := _OUT_OF_STEPS.search(text, after):
        return out_of_steps.end()
    is_final = call.tool == "final_answer" or "final_answer(" in string(mapping(call.input).get("code"))
    return at if is_final and (at := text.find(_NEW_TASK, after)) >= 0 else len(text)


CONVENTION = Convention(_observations, beside_tools=True)
