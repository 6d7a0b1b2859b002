"""The OpenAI Responses API, streamed or whole."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.events import Compacted, Event, JsonPath, ModelSeen, ToolCall, ToolResult
from ctxd.formats.calls import changed_files, keep_for, patched_paths, tool_call
from ctxd.formats.content import results, spoken
from ctxd.formats.dialect import Dialect, attributed
from ctxd.formats.endings import failure, stopped
from ctxd.formats.fields import Json, integer, mapping, name, objects, string, tokens

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call")
_OUTPUTS = tuple(f"{call}_output" for call in _CALLS)
_ITEMS = (*_CALLS, *_OUTPUTS)
_HOSTED = (  # in a response, a result too shows that a tool ran on the server
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"),
    *("program_output", "tool_search_output", "shell_call_output"),
)


class Responses(Dialect):
    kinds = ("response", "response.compaction", "response.created", "response.output_item.done", *_ENDS, *_ITEMS)

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        if kind == "response.created":
            self.last_failure.forget()
            model = name(mapping(frame.get("response")).get("model"))
            return [ModelSeen(model=model)] if model else []
        if kind == "response.output_item.done":
            return item_events(mapping(frame.get("item")), ("item",))
        if kind in _ENDS:
            response = mapping(frame.get("response"))
            return self._ended(response, kind.removeprefix("response."), ("response",))
        if kind in _ITEMS:
            return item_events(frame, ())
        if frame.get("object") == "response":
            return self._ended(frame, string(frame.get("status")), ())
        if frame.get("object") == "response.compaction":
            return [Compacted()]  # its usage is the summariser's
        return None

    def _ended(self, response: Json, status: str, at: JsonPath) -> Sequence[Event]:
        model = name(response.get("model"))
        if status == "failed":
            failed = failure({"error": response.get("error") or "The response failed."})
            return attributed(self.last_failure.unless_repeated(failed), model=model)
        if status in ("queued", "in_progress", "cancelled"):
            return []
        output = objects(response.get("output"))
        events = [event for index, item in output for event in item_events(item, (*at, "output", index))]
        kinds = [item.get("type") for _, item in output]
        if "compaction" in kinds:
            events.append(Compacted())
        # After hosted tools or a compaction the counts are sums over passes, not the context's size.
        summed = any(kind in _HOSTED or kind == "compaction" for kind in kinds)
        usage = {} if summed else mapping(response.get("usage"))
        reason = mapping(response.get("incomplete_details")).get("reason")
        events += stopped(tokens(usage, "input_tokens"), tokens(usage, "output_tokens"), reason)
        return attributed(events, model=model)


def item_events(item: Json, at: JsonPath) -> list[Event]:
    """The words, call or result in one item of input or output."""
    events = _item_events(item, at)
    if keep := keep_for(item):
        return [replace(event, keep=keep) if isinstance(event, ToolCall | ToolResult) else event for event in events]
    return events


def _item_events(item: Json, at: JsonPath) -> list[Event]:
    kind, id = item.get("type"), name(item.get("call_id"))
    if kind in _OUTPUTS:
        if kind == "shell_call_output":
            return _shell_results(item, at, id)
        return [*results(item.get("output"), (*at, "output"), id=id, failed=item.get("status") == "failed")]
    if kind == "apply_patch_call":
        return [tool_call(id, "apply_patch", item.get("operation"))]
    if kind in ("local_shell_call", "shell_call"):
        action = mapping(item.get("action"))
        commands = action.get("commands")
        script = "\n".join(map(string, commands)) if isinstance(commands, list) else None
        return [tool_call(id, "shell", {"command": script or action.get("command")})]
    if kind in _CALLS:
        tool, namespace = name(item.get("name")), name(item.get("namespace"))
        id = id or name(item.get("id"))  # Gemini's Interactions API has the same item with no `call_id`
        call = tool_call(id, f"{namespace}__{tool}" if namespace and tool else tool, item.get("arguments"))
        return [call, *changed_files(id, patched_paths(item.get("input")))]
    return spoken(item.get("role"), item.get("content"))


def _shell_results(item: Json, at: JsonPath, id: str | None) -> list[Event]:
    events: list[Event] = []
    for index, run in objects(item.get("output")):
        exit_code = integer(mapping(run.get("outcome")).get("exit_code"))
        for key in [key for key in ("stdout", "stderr") if run.get(key)] or ["stdout"]:
            events += results(run.get(key), (*at, "output", index, key), id=id, exit_code=exit_code)
    return events
