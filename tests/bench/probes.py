"""Scores what a model still knows after cuts, by questions that someone carrying the work on would ask.

    python -m tests.bench.probes FOLDER_OF_RECORDINGS QUESTIONS [--share 0.25] [--keep] [--baselines] [--views FOLDER]

QUESTIONS has a JSON object on each line: `session`, `turn`, `kind`, `question`, and quotations of which any one answers
it. Those are strings in `evidence`, or `[event, start, length]` in `spans`. The recording is sent up to that turn as
`window.py` sends it, in a window of `share` of its size so far. The score depends on how long ago the last cut was, so
that is done in three windows a tenth apart. A question is *known* if one of its quotations is in the last request.
It counts as *asked* if one is there once the question has been added as the user's next message. Of those that
are not known, *found* are the ones that one `ctxd search` for the question answers.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from tests.agents.rules import AnthropicRules as Rules
from tests.bench import window
from tests.bench.daemon import running
from tests.bench.recordings import Json, Session, load, plain
from tests.bench.window import Baseline, Ctxd, Keeper


def quotations(probe: Json, session: Session) -> list[str]:
    spans = (session.events[at].text[start : start + length] for at, start, length in probe.get("spans", ()))
    return list(map(plain, (*probe.get("evidence", ()), *spans)))


def view_at(session: Session, turn: int, keeper: Keeper, tokens: int, keeps: bool) -> str:
    """What the model was sent for that turn. Empty if the provider refused it."""
    return as_text(_sent_at(session, turn, keeper, tokens, keeps)[0])


def _sent_at(session: Session, turn: int, keeper: Keeper, tokens: int, keeps: bool) -> tuple[Json, Json]:
    """And the agent's own history before its answer."""
    request: Json = {"model": window.MODEL, "max_tokens": 4096, "system": "You are an agent.", "messages": []}
    sent: Json = {"messages": []}
    for incoming, written in islice(window.turns(session), turn):
        request["messages"].append(window.users_message(incoming))
        outcome = window.call_model(keeper, request, tokens, Counter())
        sent, prompt = ({"messages": []}, []) if isinstance(outcome, str) else outcome
        answer = window.models_message(written, prompt)
        answer["content"] = answer["content"][not prompt :]  # a refused call has no thought
        request["messages"] = [*(sent if keeps and prompt else request)["messages"], answer]
    return sent, request | {"messages": request["messages"][:-1]}


def _with_question(request: Json, question: str) -> Json:
    turn = [("assistant", "Done."), ("user", question)]
    added = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turn]
    return request | {"messages": [*request["messages"], *added]}


def as_text(request: Json) -> str:
    parts = ((role, part) for role, part in Rules.blocks(request) if part["type"] != "thinking")
    return "".join(f"=== {role} {part.get('name', part['type'])}\n{window.text_of(part)}\n" for role, part in parts)


def score(options: argparse.Namespace, keep: Callable[[int], Keeper], views: Path | None = None) -> dict[str, float]:
    asked = defaultdict(list)
    for probe in map(json.loads, options.questions.read_text().splitlines()):
        asked[probe["session"], probe["turn"]].append(probe)
    known, tried = Counter(), Counter()
    for (name, turn), probes in asked.items():
        session = load(options.folder / f"{name}.jsonl.gz")
        for factor in (0.9, 1, 1.1):
            tokens = int(factor * options.share * window.tokens_in([e for e in session.events if e.turn < turn]))
            sent, request = _sent_at(session, turn, keeper := keep(tokens), tokens, options.keep)
            view = as_text(sent)
            if views and factor == 1:
                (views / f"{name}.txt").write_text(view)
            for probe in probes if isinstance(keeper, Ctxd) else ():  # before any question is in the transcript
                if not any(quotation in plain(view) for quotation in quotations(probe, session)):
                    hits = plain(keeper.search(probe["question"]))
                    tried["found"] += 1
                    known["found"] += any(quotation in hits for quotation in quotations(probe, session))
            for probe in probes:
                asking = as_text(keeper.exchange(_with_question(request, probe["question"])))
                for kinds, text in ((("known", probe["kind"]), view), (("asked",), asking)):
                    tried.update(kinds)
                    known.update(kinds * any(quotation in plain(text) for quotation in quotations(probe, session)))
    return {kind: round(100 * known[kind] / tried[kind], 1) for kind in tried}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--share", type=float, default=0.25, help="the window, as a share of the session so far")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--keep", action="store_true", help="keep only what each cut leaves, as Claude Code does")
    either.add_argument("--baselines", action="store_true", help="score the two baselines of window.py too")
    parser.add_argument("--views", type=Path, help="write what each model was sent into this folder, for reading")
    options = parser.parse_args()
    with running() as daemon:
        rows = {"ctxd": score(options, lambda tokens: Ctxd(str(daemon.socket), tokens), options.views)}
    if options.baselines:
        rows["drop oldest"] = score(options, lambda tokens: Baseline(tokens, clears=False))
        rows["clear results"] = score(options, lambda tokens: Baseline(tokens, clears=True))
    for name, row in rows.items():
        print(f"{name:14}", *(f"{key} {value}" for key, value in row.items()), sep="  ")


if __name__ == "__main__":
    main()
