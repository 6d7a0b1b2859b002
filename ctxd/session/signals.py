"""The wording of signals."""

from typing import Literal

from msgspec.structs import replace

from ctxd.budget.excess import What
from ctxd.budget.gauge import Threshold, Window
from ctxd.budget.goal import CutGoal, Reason
from ctxd.events import Brief, Signal
from ctxd.formats.inserts import Insert
from ctxd.session.room import Room

# A loop may show the model a signal's message, alone or before a request.
_OPENING = (
    r"the context window is (?:about )?(?:\d+% )?full|the prompt does not fit the model's context window"
    r"|the provider refused a request that ctxd had changed|no session was carried on"
    r"|(?:made room|set old outputs aside after the break), from about [\d,]+ to [\d,]+ tokens"
    r"|the request is over the provider's limit on [a-z ]+"
)
INSERTS = (Insert("ctxd", rf"ctxd: (?:{_OPENING})(?: \([^)\n]*\))?\.[^\n]*"),)

_CARRY_ON = "ctxd will make room when it is needed, so carry on as usual."
_ADVICE = {
    "warn": "Finish the current step, and avoid large reads and outputs.",
    "handoff": "Hand off now: carry on in a fresh context from the brief.",
}
_SEND_AGAIN = "Send it again, and ctxd will cut it to fit."
_LIMITED: dict[What, str] = {
    "pictures": "images and pages",
    "image bytes": "the size of an image",
    "image pixels": "the size of an image",
}


def threshold_signal(room: Room, window: Window, threshold: Threshold, *, kept: bool) -> Signal:
    """`kept` says that ctxd will make room by itself."""
    gauge, advice = room.record.gauge, _CARRY_ON if kept else _ADVICE[threshold]
    used, estimated = gauge.used, gauge.used != gauge.reported
    fullness = f"{'about ' if estimated else ''}{100 * used // window.tokens}% full"
    message = f"the context window is {fullness} ({used:,} of {window.tokens:,} tokens). {advice}"
    return replace(_signal(room, threshold, "threshold", message, used, window.tokens), estimated=estimated)


def overflow_signal(room: Room, used: int | None, *, retry: bool, kept: bool) -> Signal:
    window = room.window_tokens
    percent = 100 * used // window if used and window else None
    sizes = f" ({used:,} of {window:,} tokens, {percent}%)" if percent else ""
    advice = _SEND_AGAIN if kept else "Start a fresh context from the brief and retry."
    if not retry:
        advice = "Another retry would fail too. Stop, and shorten the request or use a model with a larger window."
    message = f"the prompt does not fit the model's context window{sizes}. {advice}"
    return replace(_signal(room, "handoff" if retry else "stop", "overflow", message, used, window), retry=retry)


def excess_signal(room: Room, what: What, *, retry: bool) -> Signal:
    advice = _SEND_AGAIN if retry else "Another retry would fail too. Stop, and send less."
    message = f"ctxd: the request is over the provider's limit on {_LIMITED.get(what, what)}. {advice}"
    return replace(overflow_signal(room, None, retry=retry, kept=True), message=message)


def refusal_signal(room: Room) -> Signal:
    message = "the provider refused a request that ctxd had changed. Send it again, and it will go in a safer form."
    return replace(_signal(room, "retry", "refusal", message, None, None), retry=True)


def cut_signal(room: Room, goal: CutGoal, after: int, anchor: str, *, has_notes: bool) -> Signal:
    did = "set old outputs aside after the break" if goal.reason == "break" else "made room"
    message = f"{did}, from about {goal.tokens:,} to {after:,} tokens. What left is stored and linked."
    message += " A model's notes on the session stay in view." * has_notes
    signal = _signal(room, "cut", goal.reason, message, after, goal.window or None)
    return replace(signal, estimated=True, anchor=anchor, before=goal.tokens, after=after)


def with_brief(signal: Signal, brief: Brief) -> Signal:
    """The message says where the brief is, since it is all that some readers get."""
    where = f" `ctxd get {brief.anchor}` prints the brief." if brief.anchor else ""
    return replace(signal, brief=brief.text, anchor=brief.anchor, message=signal.message + where)


def _signal(
    room: Room,
    kind: Literal["warn", "handoff", "stop", "retry", "cut"],
    reason: Reason | Literal["refusal"],
    message: str,
    used: int | None,
    window: int | None,
) -> Signal:
    return Signal(
        signal=kind,
        reason=reason,
        session=room.record.session,
        agent=room.record.agent,
        model=room.model,
        used=used,
        window=window,
        percent=100 * used // window if used is not None and window else None,
        message=f"ctxd: {message}",
    )
