"""Whole recorded sessions through a real daemon: the room saved on arrival, against the facts that it hides.

python -m tests.bench.arrival FOLDER_OF_RECORDINGS [--misses]

`recordings` says what a fact is. Room is in UTF-8 bytes of the window at a session's end, without the system prompt and
the tool definitions. "Turns hit" is the share of the model's turns that used a fact which was no longer shown.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from tests.bench.recordings import NEAR_TURNS, holds, load_folder, size
from tests.harness import Daemon


def frame(event):
    raw = event.raw
    if event.role == "call":
        call = {"type": "tool_use", "id": raw["id"], "name": raw["tool"], "input": raw["input"]}
        return {"type": "assistant", "message": {"role": "assistant", "content": [call]}}
    if event.role == "result":
        flags = {key: raw[key] for key in ("id", "is_error", "exit_code") if key in raw}
        return {"type": "tool_result", "tool": event.call["tool"], "content": event.text, **flags}
    return {"type": "prompt" if event.role == "user" else "assistant_text", "content": event.text}


def replacements(session, daemon):
    """By an event's index, what the model is shown in its place."""
    with daemon.connect(session=session.name, signals=False) as connection:
        replies = [connection.send(**frame(event))[0] for event in session.events]
    results = ((at, event) for at, event in enumerate(session.events) if event.role == "result")
    return {at: replies[at]["content"] for at, event in results if replies[at]["content"] != event.text}


def head_and_tail(session, shown):
    """The same outputs, cut to the same sizes."""
    halves = {at: (session.events[at].text.encode(), size(text) // 2) for at, text in shown.items()}
    return {at: (data[:half] + data[-half:]).decode(errors="ignore") for at, (data, half) in halves.items()}


def missed(session, shown):
    def is_seen(use, at):
        return at not in shown or any(holds(shown[at], form) for form in use.forms)

    return [use for use in session.uses if not any(is_seen(use, at) for at in use.sources)]


def tally(session, shown):
    def ages(uses):
        firsts = (use.turn - session.events[use.sources[0]].turn for use in uses if use.first)
        return ["near" if turns <= NEAR_TURNS else "late" for turns in firsts]

    lost = missed(session, shown)
    counts = Counter([*ages(session.uses), *(f"{age} lost" for age in ages(lost))])
    counts.update(
        bytes=sum(size(event.text) for event in session.events),
        saved=sum(size(session.events[at].text) - size(text) for at, text in shown.items()),
        changed=len(shown),
        turns=session.events[-1].turn,
        hit=len({use.turn for use in lost}),
    )
    return counts


def print_row(name, sessions, shown):
    n = sum(map(tally, sessions, shown), Counter())
    near, late = (1 - n[f"{age} lost"] / max(1, n[age]) for age in ("near", "late"))
    shares = (n["saved"] / n["bytes"], near, late, n["hit"] / n["turns"])
    print(f"| {name} | {n['changed']} | {' | '.join(f'{share:.1%}' for share in shares)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--misses", action="store_true", help="list the facts that ctxd hid")
    args = parser.parse_args()
    sessions = load_folder(args.folder)
    with tempfile.TemporaryDirectory(prefix="ctxd-") as home:
        daemon = Daemon(Path(home)).start()
        try:
            shown = [replacements(session, daemon) for session in sessions]
        finally:
            daemon.kill()
    print("| | Outputs changed | Window saved | Near facts kept | Late facts kept | Turns hit |")
    print("|---" * 6 + "|")
    print_row("ctxd", sessions, shown)
    print_row("Head and tail, the same sizes", sessions, map(head_and_tail, sessions, shown))
    for session, own in zip(sessions, shown, strict=True) if args.misses else ():
        for use in missed(session, own):
            print(session.name, session.events[use.sources[0]].raw["id"], use.forms[0])


if __name__ == "__main__":
    main()
