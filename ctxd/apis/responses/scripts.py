"""OpenAI's custom tools, which take one text: a patch, or a script of Codex's code mode.

A script is read as far as its text shows, so that a file which it reads is still a read.
"""

import re

from msgspec.structs import replace

from ctxd.events import ToolCall
from ctxd.formats.calls import MAX_ARGUMENT_CHARS, REMOVED, patched_paths, tool_call
from ctxd.formats.fields import Json, string
from ctxd.formats.slots import Slot, as_exact_json
from ctxd.history import Called

_SHELL_TOOL = "exec_command"
_TOOL_CALL = re.compile(r"\btools\.(\w+)\s*\(")
_LITERAL = re.compile(r"""(?P<key>(?:\bcmd|"cmd"|'cmd')\s*:\s*)?(["'`])(?P<text>(?>\\.|(?!\2)[^\\])*+)\2""", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def free_form_call(id: object, tool: object, holder: Json) -> Slot:
    """Its text reads as the argument `input`. A stub has only others, and goes as JSON: no patch or script."""
    text = string(holder.get("input"))
    stubbed = tool_call(id, tool, text) if text.startswith(f'{{"{REMOVED}"') else None
    call = stubbed if stubbed and stubbed.input else tool_call(id, tool, {"input": text})
    paths = patched_paths([text]) or call.patched
    call = replace(call, path=next(iter(paths), None), patched=paths)

    def change(new: Json) -> None:
        holder["input"] = string(new.get("input")) or as_exact_json(new)

    return Slot(Called(_scripted(call, text) if call.tool == "exec" and not stubbed else call), change)


def _scripted(call: ToolCall, script: str) -> ToolCall:
    """The call with the script's commands, or else under the name of the one tool that the script uses."""
    script = script[:MAX_ARGUMENT_CHARS]
    if not (tools := set(_TOOL_CALL.findall(script))):
        return call
    literals = [(bool(found["key"]), _unescaped(found["text"])) for found in _LITERAL.finditer(script)]
    paths = patched_paths(text for _, text in literals)
    call = replace(call, path=next(iter(paths), None), patched=paths)
    if _SHELL_TOOL not in tools:
        return replace(call, tool=tools.pop() if len(tools) == 1 else call.tool)
    # Commands that are not written in place are mostly a list that the script loops over.
    commands = [text for is_command, text in literals if is_command] or [text for _, text in literals if " " in text]
    return replace(call, command="\n".join(commands) or None)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _CONTROLS.get(found[1], found[1]), text)
