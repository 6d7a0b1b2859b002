"""The Anthropic Messages API, streamed or whole."""

from collections.abc import Sequence

from ctxd.apis.messages.shape import MESSAGES
from ctxd.events import Compacted, Event, Usage
from ctxd.formats.calls import PartialCall, keep_for
from ctxd.formats.dialect import Dialect, LastFailure, attributed
from ctxd.formats.endings import stopped
from ctxd.formats.fields import Json, mapping, name, objects, positive, string, tokens
from ctxd.formats.slots import events_of

_PROMPT_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Anthropic(Dialect):
    kinds = (
        *("message", "message_start", "message_delta"),
        *("content_block_start", "content_block_delta", "content_block_stop"),
    )

    def __init__(self, last_failure: LastFailure) -> None:
        super().__init__(last_failure)
        self._model: str | None = None
        self._prompt: dict[str, int] = {}  # a later count overwrites an earlier one, field by field
        self._summed = False
        self._call: PartialCall | None = None

    @staticmethod
    def ignores(kind: str, frame: Json) -> bool:
        return kind == "content_block_delta" and "partial_json" not in mapping(frame.get("delta"))

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        if kind == "content_block_delta":
            if self._call:
                self._call.add(mapping(frame.get("delta")).get("partial_json"))
            return []
        if kind == "content_block_start":
            block = mapping(frame.get("content_block"))
            self._call = None
            if block.get("type") == "tool_use":  # a program's call comes whole, with no deltas
                self._call = PartialCall(block.get("id"), block.get("name"), block.get("input"), keep_for(block))
            self._summed |= _is_server_tool(block)
            return [Compacted()] if block.get("type") == "compaction" else []
        if kind == "content_block_stop":
            call, self._call = self._call, None
            return call.finish() if call else []
        if kind == "message_start":
            message = mapping(frame.get("message"))
            self._model, self._prompt, self._summed = name(message.get("model")), {}, False
            prompt, output = _counts(mapping(message.get("usage")), self._prompt, summed=False)
            usage = Usage(input_tokens=prompt, output_tokens=output, ending="running", model=self._model)
            return [*events_of(MESSAGES, message, ("message",)), usage]  # a program's next calls come in the opening
        if kind == "message_delta":
            counts = _counts(mapping(frame.get("usage")), self._prompt, self._summed)
            return attributed(stopped(*counts, mapping(frame.get("delta")).get("stop_reason")), model=self._model)
        if kind == "message" and "usage" in frame:
            return attributed([*events_of(MESSAGES, frame, ()), *call_events(frame)], model=name(frame.get("model")))
        return None


def call_events(message: Json) -> list[Event]:
    """How the call that gave this whole message ended."""
    blocks = [block for _, block in objects(message.get("content"))]
    compacted = any(block.get("type") == "compaction" for block in blocks)
    counts = _counts(mapping(message.get("usage")), {}, summed=any(map(_is_server_tool, blocks)))
    ending = stopped(*counts, message.get("stop_reason"))
    return [Compacted(), *ending] if compacted else ending


def words(frame: Json) -> str:
    blocks = [frame.get("content_block"), frame.get("delta"), *(block for _, block in objects(frame.get("content")))]
    return "".join(string(mapping(block).get("text")) for block in blocks)


def _is_server_tool(block: Json) -> bool:
    """`server_tool_use` in the usage counts only the tools that are billed by the call."""
    return string(block.get("type")).endswith(("_tool_use", "_tool_result"))


def _counts(usage: Json, prompt: dict[str, int], summed: bool) -> tuple[int, int]:
    """The prompt's size and the output's, after bringing the fields in `prompt` up to date."""
    passes = [p for _, p in objects(usage.get("iterations")) if p.get("type") in ("message", "fallback_message")]
    if passes:
        return tokens(passes[-1], *_PROMPT_KEYS), tokens(passes[-1], "output_tokens")
    # After server-side tools the counts are sums over passes, so the opening figure is the best there is.
    if not summed and not any(map(positive, mapping(usage.get("server_tool_use")).values())):
        latest = {key: tokens(usage, key) for key in _PROMPT_KEYS if usage.get(key) is not None}
        if any(latest.values()):
            prompt.update(latest)
    return sum(prompt.values()), tokens(usage, "output_tokens")


def error_body(status: int, message: str) -> Json:
    kind = "api_error" if status >= 500 else "permission_error" if status == 403 else "invalid_request_error"
    return {"type": "error", "error": {"type": kind, "message": message}}
