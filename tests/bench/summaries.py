"""Saving, fact recall and time of a real daemon on case folders, beside simple baselines and Headroom.

python -m tests.bench.summaries [FOLDER...] [--split] [--misses]
"""

import argparse
import json
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

from tests.bench.cases import load_cases
from tests.harness import FIXTURES, Daemon

BASELINE_BYTES = 4096
GREP = "Error lines and tail, 4 KB"
ERROR = re.compile(r"error|fail|fatal|exception|panic|traceback", re.IGNORECASE)


def first_and_last_lines(case):
    lines = case.text.splitlines()
    return "\n".join(line[:200] for line in lines[:3] + lines[3:][-3:])


def head_and_tail(case):
    data, half = case.text.encode(), BASELINE_BYTES // 2
    return (data[:half] + data[half:][-half:]).decode(errors="ignore")


def errors_and_tail(case):
    lines = case.text.splitlines()
    tail = "\n".join(lines[-20:]).encode()[-BASELINE_BYTES // 2 :]
    errors = "\n".join(filter(ERROR.search, lines[:-20])).encode()[: BASELINE_BYTES - len(tail) - 1]
    return (errors + b"\n" + tail).decode(errors="ignore")


def headroom():
    """Headroom's `compress()` with its defaults, or None where it is not installed."""
    os.environ.update(HEADROOM_OFFLINE="1", HEADROOM_TELEMETRY="off")
    try:
        from headroom import compress
    except ImportError:
        return None

    def shorten(case):
        call = {"name": case.tool, "arguments": json.dumps({"command": case.command})}
        messages = [
            {"role": "user", "content": "Run it."},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": "c1", "content": case.text},
        ]
        return compress(messages).messages[-1]["content"]

    return shorten


def run(methods, cases):
    """For each method, each case with its result and seconds.

    The methods take turns, so that they meet the same load. A case is sent once, since repeats are remembered.
    """
    runs = {name: [] for name in methods}
    for case in cases:
        for name, shorten in methods.items():
            start = time.perf_counter()
            result = shorten(case)
            runs[name].append((case, result, time.perf_counter() - start))
    return runs


def report(name, runs):
    """Prints a row of the table and returns its median time."""
    saving = statistics.mean(1 - len(result.encode()) / len(case.text.encode()) for case, result, _ in runs)
    missed = sum(len(case.missed(result)) for case, result, _ in runs)
    recall = 1 - missed / sum(len(case.facts) for case, _, _ in runs)
    size = statistics.median(len(result.encode()) for _, result, _ in runs)
    seconds = statistics.median(seconds for _, _, seconds in runs)
    print(f"| {name} | {saving:.1%} | {recall:.1%} | {size / 1000:.1f} KB | {seconds * 1000:.1f} ms |", flush=True)
    return seconds


def compare(folder, methods, args):
    runs = run(methods, load_cases(folder))
    print(f"\n{folder.name}: {len(runs['ctxd'])} cases\n")
    print("| | Mean saving | Fact recall | Median size | Median time |\n|---|---|---|---|---|")
    seconds = {name: report(name, entries) for name, entries in runs.items()}
    for name, side in (("ctxd, tuning part", False), ("ctxd, held-aside part", True)):
        if args.split and (part := [entry for entry in runs["ctxd"] if entry[0].held_aside == side]):
            report(name, part)
    print(f"\nctxd's median time is {seconds['ctxd'] / seconds[GREP]:.1f} times that of the grep for error lines.")
    if "Headroom" in seconds:
        print(f"Headroom's median time is {seconds['Headroom'] / seconds['ctxd']:.1f} times ctxd's.")
    for case, result, _ in runs["ctxd"] if args.misses else ():
        if missed := case.missed(result):
            print(f"{case.name}: missed {missed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[FIXTURES / "outputs", FIXTURES / "more-outputs"])
    parser.add_argument("--split", action="store_true", help="also show the tuning and held-aside parts")
    parser.add_argument("--misses", action="store_true", help="list the facts that ctxd missed")
    args = parser.parse_args()
    peers = {
        "First and last 3 lines": first_and_last_lines,
        "Head and tail, 4 KB": head_and_tail,
        GREP: errors_and_tail,
    }
    if through_headroom := headroom():
        peers["Headroom"] = through_headroom
    with tempfile.TemporaryDirectory(prefix="ctxd-") as home:
        daemon = Daemon(Path(home)).start()
        try:
            with daemon.connect() as connection:

                def through_ctxd(case):
                    return connection.tier(case.text, tool=case.tool, command=case.command, exit_code=case.exit_code)

                for folder in args.folders:
                    compare(folder, {"ctxd": through_ctxd} | peers, args)
        finally:
            daemon.kill()


if __name__ == "__main__":
    main()
