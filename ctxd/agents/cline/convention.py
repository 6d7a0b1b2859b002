"""The results of XML tools. Each has a label, and the agent's status follows the last.

A label is a text of its own, or opens its result's. For some servers all the texts are joined into one. Nothing after
the start of an output can then be told from it, except by counting back from the end.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.agents.cline.actions import Action, action_of
from ctxd.agents.cline.authorship import EDITING_TOOLS, FEEDBACK, REMINDER, SHOWN_BY_TOOL
from ctxd.events import ToolCall
from ctxd.formats.calls import tool_call
from ctxd.formats.conventions import MAX_OBSERVATIONS, Convention, Observation, Span
from ctxd.refs import ref_of, to_bytes

_MAX_REMINDER_CHARS = 8000
_MIN_TERMINAL_CHARS = 2000  # less stays a part of the status

_LABEL = re.compile(r"\[(?P<tool>\w{1,64})(?:[ :](?P<of>.*?))?\] Result:(?: Done)?(?:\n++|\Z)", re.DOTALL)
_SUBJECT = re.compile(r"for '(.*)'", re.DOTALL)
_STATUS, _END_OF_STATUS = "<environment_details>\n", "</environment_details>"
_REMINDER = re.compile(rf"^[ \t]*+{REMINDER}", re.MULTILINE)
_NEW_OUTPUT, _TIME = "\n### New Output\n", "\n\n# Current Time\n"
_FEEDBACK = re.compile(rf"{FEEDBACK}\n*+", re.DOTALL)
_DENIED = re.compile(r"The user denied this operation(?= and provided the following feedback:\n)")
_ENDING = re.compile(
    r"Command (?:executed(?: successfully \(exit code (0)\))?|failed with exit code (-?\d{1,9}))\.(?:\nOutput:\n|\Z)"
)
_FAILED = ("The tool execution failed with the following error:", "Command terminated by signal ")
_RUNNING, _INTERJECTED = "Command is still running in ", "\nThe user provided the following feedback:\n<feedback>\n"
_NOTHING = "(tool did not return anything)"
_SUMMARY = re.compile(r"\s*+This session is being continued from a previous conversation ")
_REPLY_TO_COMPLETION = re.compile(r"(?:The user has provided feedback on the results\.[^\n]*+\n)?<feedback>")
# What they say is addressed to the user, so it stays among the model's words.
_SPOKEN = (*SHOWN_BY_TOOL, "act_mode_respond")
_SWITCHED = "[The user has switched to "
# Cline gives no label to a result that has an image. By tool, how such a result opens.
_UNLABELLED: dict[str, str | tuple[str, ...]] = {
    "use_mcp_tool": "",
    "access_mcp_resource": "",
    "browser_action": "The browser ",
    "read_file": "Successfully read image",
    "execute_command": _RUNNING,
    "ask_followup_question": "<answer>",
    "plan_mode_respond": ("<user_message>", _SWITCHED),
}


def observations(said: str, texts: Sequence[str]) -> list[Observation]:
    has_status = texts[-1].rstrip().endswith(_END_OF_STATUS)
    if not (has_status or _LABEL.match(texts[0])):
        return []
    message = _Message(said, texts, has_status)
    if not (found := message.unlabelled() or message.labelled()):
        return []
    # The agent drops old messages, so an id is not a place. The status tells the time, which sets reruns apart.
    id = f"cline.{ref_of(to_bytes(texts[0] + texts[-1]))}"
    found += message.terminals()
    return [each._replace(call=replace(each.call, id=f"{id}.{at}")) for at, each in enumerate(found)]


class _Message:
    def __init__(self, said: str, texts: Sequence[str], has_status: bool) -> None:
        self._said, self._texts, self._has_status = said, texts, has_status
        last = texts[-1]
        self._status_at = last.rfind(f"\n{_STATUS}") if has_status else len(last)
        if has_status and len(texts) > 1 and last.startswith(_STATUS):
            self._status_at = 0
        self._count = len(texts) - (self._status_at <= 0)  # of the texts that hold more than the status

    def labelled(self) -> list[Observation]:
        found, frame, index, acted_to = list[Observation](), list[Span](), 0, 0
        while index < self._count:
            if not (label := _LABEL.match(self._texts[index], self._after_feedback())):
                index += 1
                continue
            action = action_of(label["tool"], self._said, acted_to) if len(found) < MAX_OBSERVATIONS else None
            if not (action or found or self._has_status):
                break
            output = self._output_after(label, index)
            frame.append(Span(index, *label.span()))
            frame += (Span(at, 0, len(self._texts[at])) for at in range(index + 1, output.text))
            index = output.text + 1
            if approval := self._approval(label, output, action):
                if index < self._count and _LABEL.match(self._texts[index]):
                    continue
                again = _LABEL.match(self._texts[output.text], approval.end())
                frame += [Span(output.text, *again.span())] if again else []
                output = output._replace(start=min((again or approval).end(), output.end))
            if found and not action and self._text_of(output) == _NOTHING:  # as follows an edit that has failed
                found[-1] = found[-1]._replace(frame=(*found[-1].frame, *frame, output))
            else:
                found.append(self._observation(action.call if action else _call_in(label), action, output, (*frame,)))
            frame, acted_to = [], action.end if action else acted_to
        return found

    def unlabelled(self) -> list[Observation]:
        """An MCP tool may return any text. So where its own label is missing, nothing counts as the user's feedback."""
        index = int(self._count > 1 and bool(_FEEDBACK.match(self._texts[0])))
        label = _LABEL.match(self._texts[index])
        if not (self._has_status and self._count) or (label and f"<{label['tool']}>" in self._said):
            return []
        for tool, opening in _UNLABELLED.items():
            if self._texts[index].startswith(opening) and (action := action_of(tool, self._said)):
                found = [self._observation(action.call, action, self._rest_of(index if opening else 0, 0), ())]
                if index and not opening:
                    found.append(self._observation(action.call, None, self._rest_of(index, 0), ()))
                return found
        return []

    def terminals(self) -> list[Observation]:
        """The status has what the terminals printed meanwhile, which may be a command's whole output once more."""
        last = self._texts[-1]
        start, end = last.find(_NEW_OUTPUT, max(0, self._status_at)), last.rfind(_TIME)
        if start < 0 or end - start < _MIN_TERMINAL_CHARS:
            return []
        output = Span(len(self._texts) - 1, start + len(_NEW_OUTPUT), end)
        return [Observation(tool_call(None, "terminals", None), None, output, follows_links=True)]

    def _after_feedback(self) -> int:
        """Cline puts what the user wrote, on allowing or refusing a call, before its label."""
        return found.end() if len(self._texts) == 1 and (found := _FEEDBACK.match(self._texts[0])) else 0

    def _output_after(self, label: re.Match[str], index: int) -> Span:
        if label.end() < len(self._texts[index]) or index + 1 >= self._count:
            return self._rest_of(index, label.end())
        later = range(index + 1, self._count) if label["tool"] == "attempt_completion" else ()
        return self._rest_of(next((at for at in later if _REPLY_TO_COMPLETION.match(self._texts[at])), index + 1), 0)

    def _rest_of(self, index: int, start: int) -> Span:
        """The rest of a text, up to the status and any reminder before that."""
        text = self._texts[index]
        if index < len(self._texts) - 1:
            return Span(index, start, len(text))
        end = max(start, self._status_at)
        reminders = _REMINDER.finditer(text, max(start, end - _MAX_REMINDER_CHARS), end)
        return Span(index, start, max((each.start() for each in reminders), default=end))

    def _approval(self, label: re.Match[str], output: Span, action: Action | None) -> re.Match[str] | None:
        """Roo Code gives what the user wrote on allowing a call as a result of its own, before the real one."""
        found = _FEEDBACK.match(self._texts[output.text], output.start)
        if not (found and action and found[0].startswith("The user approved")):
            return None
        is_repeated = label[0] in self._texts[output.text + 1 : output.text + 2]
        is_certain = is_repeated and not action_of(label["tool"], self._said, action.end)
        return found if is_certain or _opens_with_own_words(action.call) else None

    def _observation(self, call: ToolCall, action: Action | None, output: Span, frame: tuple[Span, ...]) -> Observation:
        """What is left out of the output here, and of its frame, is the user's or the model's."""
        (index, start, end), text, code = output, self._text_of(output), None
        if call.tool == "execute_command" and (ending := _ENDING.match(text)):
            frame, code = (*frame, output), ending[1] or ending[2]
            start += ending.end()
        elif call.tool == "execute_command" and text.startswith(_RUNNING) and self._ends_with_feedback(output):
            end = start + text.rindex(_INTERJECTED)
        elif _opens_with_own_words(call) and (denied := _DENIED.match(text)):
            end = start + denied.end()
        elif call.tool == "summarize_task" and _SUMMARY.match(text):
            end = start
        is_spoken = call.tool in _SPOKEN and not text.startswith(_SWITCHED)  # an accepted plan is kept as a plan
        place = (action.start, action.end) if action and not is_spoken else None
        exit_code, failed = int(code) if code else None, text.startswith(_FAILED)
        return Observation(call, place, Span(index, start, end), frame, exit_code, failed, follows_links=True)

    def _ends_with_feedback(self, output: Span) -> bool:
        """True only at the very end of the output, where Cline always writes, so that no command can forge it."""
        text = self._text_of(output)
        is_whole = output.text < len(self._texts) - 1 or output.end == self._status_at
        return is_whole and text.rstrip().endswith("\n</feedback>") and _INTERJECTED in text

    def _text_of(self, span: Span) -> str:
        return self._texts[span.text][span.start : span.end]


def _opens_with_own_words(call: ToolCall) -> bool:
    """Roo Code's read, which has `args`, puts tags around a file. Cline's gives it as it is."""
    is_wrapped_read = call.tool == "read_file" and "args" in (call.input or ())
    return is_wrapped_read or call.tool in ("execute_command", *EDITING_TOOLS)


def _call_in(label: re.Match[str]) -> ToolCall:
    """The call as its result's label names it, for when the agent has dropped the message that made it."""
    tool, subject = label["tool"], _SUBJECT.match(label["of"] or "")
    key = "command" if tool == "execute_command" else "path" if tool in ("read_file", *EDITING_TOOLS) else None
    return tool_call(None, tool, {key: subject[1]} if key and subject else None)


CONVENTION = Convention(observations)
