"""Answer an agent's hook: the payload is JSON on stdin, and any reply goes to stdout.

`ctxd install AGENT` has the agent run this, so you rarely need to. It always exits 0. With no daemon it says so, and
the agent carries on with its own output.

example:
  ctxd hook claude < payload.json
"""

from __future__ import annotations

import gc
import json
import os
import sys

from ctxd import paths
from ctxd.client import wire

TYPE_CHECKING = False  # `typing` costs more to import than all the rest of a hook
if TYPE_CHECKING:
    import argparse

MAX_PAYLOAD_BYTES = 2**28


def configure(parser: argparse.ArgumentParser) -> None:
    from ctxd.agents import HOOKED
    from ctxd.cli import options

    parser.add_argument("agent", metavar="AGENT", help=", ".join(HOOKED))
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    return relay([args.agent, f"--socket={args.socket or ''}", f"--config={args.config or ''}"])


def relay(argv: list[str]) -> int:
    gc.freeze()  # or the collections that Python makes as it exits would cost more than the round trip
    if os.environ.get(paths.IN_DELEGATE):
        return 0
    agent, payload = "", None
    try:
        agent, flags = _parse(argv)
        payload = _read_payload()
        if answer := _answer_to_a_person(agent, payload, flags):
            _write(1, json.dumps(answer))
        if answer or agent == os.environ.get(paths.HOOKS_OFF):
            return 0
        request: dict[str, object] = {"type": "ctxd.hook", "agent": agent, "payload": payload}
        request["disabled"] = bool(os.environ.get("CONTEXT_MODE_DISABLED"))
        reply = wire.request(paths.socket_file(flags.get("--socket"), flags.get("--config")), request).get("reply")
        if isinstance(reply, dict):
            _write(1, json.dumps(reply))
    except (Exception, KeyboardInterrupt) as error:  # to an agent, any other exit code is a verdict on its tool call
        from ctxd.cli.terminal import printable

        complaint = f"ctxd: {printable(str(error))}; outputs pass unchanged. See `ctxd doctor`."
        _write(2, complaint)
        if field := _field_for_complaints(agent, payload):
            _write(1, json.dumps({field: complaint}))
    return 0


def _answer_to_a_person(agent: str, payload: object, flags: dict[str, str]) -> dict[str, object] | None:
    if not (isinstance(payload, dict) and str(payload.get("prompt")).lstrip().startswith("/ctxd")):
        return None
    from ctxd.cli import slash

    return slash.answer(agent, payload, flags)


def _field_for_complaints(agent: str, payload: object) -> str | None:
    """An agent that hides a hook's stderr has a file that names, by event, the field of a reply that it does show."""
    if not (agent.isalpha() and isinstance(payload, dict)):
        return None
    try:
        with open(os.path.join(os.path.dirname(paths.__file__), "agents", agent, "complaints.json"), "rb") as file:
            fields: dict[str, str] = json.load(file)
    except OSError:
        return None
    return fields.get(str(payload.get("hook_event_name")))


def _parse(argv: list[str]) -> tuple[str, dict[str, str]]:
    names, flags, words = [], {}, iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in ("--socket", "--config", "--store"):
            flags[flag] = value if equals else next(words, "")
        else:
            names.append(word)
    if len(names) != 1:
        raise ValueError("expected `ctxd hook AGENT`")
    return names[0].lower(), flags


def _read_payload() -> object:
    if os.isatty(0):
        raise ValueError("a hook's payload comes on stdin")
    data = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
    if len(data) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"the payload is over {MAX_PAYLOAD_BYTES:,} bytes")
    try:
        return json.loads(data)
    except ValueError as error:
        raise ValueError(f"the payload is not JSON ({error})") from None


def _write(fd: int, line: str) -> None:
    """Unbuffered, or a closed pipe would fail Python's last flush and change the exit code."""
    data = f"{line}\n".encode(errors="replace")
    try:
        while data:
            data = data[os.write(fd, data) :]
    except OSError:
        pass
