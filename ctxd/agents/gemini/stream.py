"""Gemini CLI: `--output-format stream-json`, and the rows of its transcripts, which alone hold each call's usage."""

from collections.abc import Sequence

from ctxd.apis.gemini.shape import function_results
from ctxd.events import Event, ModelSeen, ToolResult, Usage
from ctxd.formats.calls import tool_call
from ctxd.formats.content import results, spoken, words
from ctxd.formats.copies import field, with_copies
from ctxd.formats.dialect import SUCCEEDED, Dialect, LastFailure, Speech, attributed
from ctxd.formats.endings import failure
from ctxd.formats.fields import Json, mapping, name, objects, tokens

_AFTER_SUMMARY = "Got it. Thanks for the additional context!"


class GeminiCli(Dialect):
    kinds = ("init", "message", "tool_use", "tool_result", "error", "result", "gemini")

    def __init__(self, last_failure: LastFailure) -> None:
        super().__init__(last_failure)
        self._session: str | None = None
        self._speech = Speech()
        self._counted: str | None = None  # a transcript's row is written again as its calls run

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        events: Sequence[Event]
        if kind == "init" and "session_id" in frame:
            self._session, self._speech = name(frame["session_id"]), Speech()
            self.last_failure.forget()
            events = [ModelSeen(model=name(frame.get("model")))]
        elif kind == "message" and isinstance(frame.get("content"), str):
            events = self._message(frame)
        elif kind == "tool_use" and "tool_id" in frame:
            call = tool_call(frame["tool_id"], frame.get("tool_name"), frame.get("parameters"))
            events = [*self._speech.finish(), SUCCEEDED, call]
        elif kind == "tool_result" and "tool_id" in frame and "content" not in frame:
            events = _results(frame)
        elif kind == "error" and "severity" in frame and frame.keys().isdisjoint(("session", "agent")):
            events = [] if frame["severity"] == "warning" else self.last_failure.note(failure(frame))
        elif kind == "result" and frame.get("status") in ("success", "error"):
            events = [*self._speech.finish(), *self._ending(frame)]
        elif kind == "gemini":
            events = self._row(frame)
        else:
            return None
        return attributed(events, self._session)

    def _message(self, frame: Json) -> list[Event]:
        if frame.get("delta") and frame.get("role") == "assistant":
            self._speech.add(frame["content"])
            return []
        return spoken(frame.get("role"), frame["content"])

    def _ending(self, frame: Json) -> list[Event]:
        """Its `stats` are sums over calls."""
        if frame["status"] == "success":
            return [SUCCEEDED]
        return self.last_failure.unless_repeated(failure({"error": frame.get("error") or "The run failed."}))

    def _row(self, row: Json) -> Sequence[Event]:
        events, id = spoken("assistant", row.get("content")), name(row.get("id"))
        if (usage := usage_of(row)) and (not id or id != self._counted):
            self._counted = id
            events.append(usage)
        for index, call in objects(row.get("toolCalls")):
            events.append(tool_call(call.get("id"), call.get("name"), call.get("args")))
            found = function_results(call.get("result"), ("toolCalls", index, "result"))
            events += with_copies(found, field(call, ("toolCalls", index), "resultDisplay"))
        return attributed(events, model=name(row.get("model")))


def marks_compression(row: Json) -> bool:
    """A compression leaves no mark but its summary, and this answer that Gemini CLI writes in the model's name."""
    return row.get("type") == "gemini" and not row.get("tokens") and words(row.get("content")) == _AFTER_SUMMARY


def usage_of(row: Json) -> Usage | None:
    counts = mapping(row.get("tokens"))
    prompt, output = tokens(counts, "input", "tool"), tokens(counts, "output", "thoughts")
    return Usage(input_tokens=prompt, output_tokens=output, model=name(row.get("model"))) if prompt else None


def _results(frame: Json) -> list[ToolResult]:
    id, failed = name(frame["tool_id"]), frame.get("status") == "error"
    error = field(frame, (), "error", "message")
    if frame.get("output"):
        return with_copies(results(frame["output"], ("output",), id=id, failed=failed), error)
    if error:
        return results(error[0][1], error[0][0], id=id, failed=failed)
    return [ToolResult(text="", id=id, failed=failed)]  # an edit shows no output, yet it changed a file
