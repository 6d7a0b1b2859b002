"""Measures cuts that carry a model's notes. An engine in this process is used as a plugin would use the daemon.

    python -m tests.bench.notes depth FOLDER_OF_RECORDINGS [--share 0.25] [--to 0.5 0.4] [--join 6]
    python -m tests.bench.notes trial FOLDER_OF_RECORDINGS QUESTIONS FOLDER [--share 0.125]

`depth` runs `window.py` without notes, and then for each value of `history.to_with_notes`. The notes are filler of the
size that was asked for, so it shows all that they cost, and nothing of what they tell the model. `--join` plays
several recordings as one session, for a window of a real model's size. It adds:

    asked  requests for notes, per session
    bill   input and notes, in thousands of input tokens per session: a cached token costs 0.1, a new one 1.25, and
           one of the notes 5

`trial` is for a real writer. It sends each recording that QUESTIONS names, as `probes.py` does, until notes are due. It
then writes that request to FOLDER/NAME-N.request. Put the notes in NAME-N.notes, and run it again. A recording that has
reached its turn gets NAME.view, which is what its model was sent.
"""

import argparse
import dataclasses
import json
import re
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from ctxd.apis import read_request
from ctxd.events import Noted
from tests.agents.rules import BYTES_PER_TOKEN
from tests.agents.rules import AnthropicRules as Rules
from tests.bench import probes, window
from tests.bench.recordings import Session, load, load_folder
from tests.cuts.loop import in_process

CACHED, NEW, WRITTEN = 0.1, 1.25, 5
BYTES_PER_WORD = 8


class Unanswered(Exception):
    pass


class Plugin:
    """`write` takes the request that asks for notes, and gives them."""

    def __init__(self, ctxd, write, count, tokens):
        self._ctxd, self._write, self._count, self._window = ctxd, write, count, tokens
        self._session, self._cached = f"s{time.time_ns()}", []

    def exchange(self, frame):
        if "messages" in frame:
            self._request, self._sent = frame, self._ctxd.fit(self._session, self._window, frame)[0]
            return self._sent
        if frame["type"] == "error":
            return self._ctxd.failure(self._session, frame["message"])
        self._ctxd.usage(self._session, tokens := frame["input_tokens"])
        prompt = Rules.prompt(self._sent)
        pairs = enumerate(zip_longest(prompt, self._cached))
        cached = window.tokens(prompt[: next((at for at, (new, old) in pairs if new != old), None)])
        self._count["bill"] += CACHED * cached + NEW * (tokens - cached)
        self._cached = prompt
        if self._ctxd.notes_are_due(self._session):
            self._ask_for_notes(tokens)
        return frame

    def _ask_for_notes(self, tokens):
        history = replace(read_request(json.dumps(self._request).encode()).history, want="question", results_seen=True)
        if question := self._ctxd.submit(history, self._session).question:
            asking = {"messages": [*self._sent["messages"], {"role": "user", "content": question.text}]}
            notes = self._write(probes.as_text(asking))
            self._ctxd.submit(Noted(id=question.id, text=notes, input_tokens=tokens), self._session)
            written = len(notes) / BYTES_PER_TOKEN
            self._count.update(asked=1, bill=CACHED * tokens + len(question.text) / BYTES_PER_TOKEN + WRITTEN * written)


def filler(request):
    words = int(re.findall(r"at most (\d+) words", request)[-1])
    return "\n".join(["x" * (10 * BYTES_PER_WORD - 1)] * (words // 10))


def joined(sessions):
    whole = Session(sessions[0].name, sessions[0].source, [])
    for number, session in enumerate(sessions):
        start, turns = len(whole.events), whole.events[-1].turn if whole.events else 0
        for event in session.events:
            raw = event.raw | ({"id": f"{event.raw['id']}_{number}"} if "id" in event.raw else {})
            whole.events.append(dataclasses.replace(event, turn=event.turn + turns, raw=raw))
        for use in session.uses:
            sources = [start + at for at in use.sources]
            whole.uses.append(dataclasses.replace(use, turn=use.turn + turns, sources=sources))
    return whole


def depth(options):
    large = [each for each in load_folder(options.folder) if window.is_large(each)]
    groups = len(large) // options.join
    sessions = [joined(large[first::groups]) for first in range(groups)]
    for setting in ["notes = false", *(f"to_with_notes = {to}" for to in options.to)]:
        with tempfile.TemporaryDirectory() as store, in_process(store, f"[history]\n{setting}") as ctxd:
            row = window.score(sessions, partial(Plugin, ctxd, filler, count := Counter()), options.share)
        row |= {
            "asked": round(count["asked"] / row["sessions"], 2),
            "bill": round(count["bill"] / row["sessions"] / 1e3),
        }
        print(f"{setting:20}", *(f"{key} {value}" for key, value in row.items()), sep="  ", flush=True)


def from_files(stem, count, request):
    path = Path(f"{stem}-{count['asked'] + 1}")
    if not (answer := path.with_suffix(".notes")).exists():
        path.with_suffix(".request").write_text(request)
        raise Unanswered(answer)
    return answer.read_text()


def trial(options):
    asked = map(json.loads, options.questions.read_text().splitlines())
    with tempfile.TemporaryDirectory() as store, in_process(store) as ctxd:
        for name, turn in dict.fromkeys((each["session"], each["turn"]) for each in asked):
            if (view := options.exchange / f"{name}.view").exists():
                continue
            session, count = load(options.folder / f"{name}.jsonl.gz"), Counter()
            tokens = int(options.share * window.tokens_in([each for each in session.events if each.turn < turn]))
            plugin = Plugin(ctxd, partial(from_files, options.exchange / name, count), count, tokens)
            try:
                view.write_text(probes.view_at(session, turn, plugin, tokens, keeps=False))
                print(f"{view} is ready, after {count['asked']} sets of notes")
            except Unanswered as answer:
                print(f"{answer} is wanted")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for run, share in ((depth, 0.25), (trial, 0.125)):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        command.add_argument("folder", type=Path)
        command.add_argument("--share", type=float, default=share, help="the window, as a share of the session")
    commands.choices["depth"].add_argument("--to", type=float, nargs="*", default=[0.6, 0.5, 0.4, 0.3])
    commands.choices["depth"].add_argument("--join", type=int, default=1)
    commands.choices["trial"].add_argument("questions", type=Path)
    commands.choices["trial"].add_argument("exchange", type=Path, help="the folder for requests and notes")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
