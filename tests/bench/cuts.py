"""What fitting a history costs, against `json.dumps(json.loads(request))` in the same run.

python -m tests.bench.cuts [known] [cut] [memory]
"""

import json
import sys
import time
from statistics import median

from tests.bench.daemon import running
from tests.cuts.loop import Loop, source
from tests.harness import jsonl
from tests.samples import log_of


def history(results, tag="m"):
    """Reads, logs and failures of about 2 KB each."""
    loop = Loop(None, 0)
    loop.sent = loop.body | {"messages": []}
    for number in range(results):
        if number % 4:
            loop.step(source(f"{tag}{number}", 12), file_path=f"shop/{tag}{number}.py", ask=False)
        else:
            output = log_of(30, f"{tag}{number}")
            loop.step(output, "Bash", command=f"make part{number}", is_error=number % 20 == 0, ask=False)
    return loop


def timed(conn, frame):
    began = time.perf_counter()
    conn.socket.sendall(frame)
    while (reply := conn.replies.readline()).startswith(b'{"type":"ctxd.'):
        pass
    return time.perf_counter() - began, reply


def yardstick(frame):
    began = time.perf_counter()
    json.dumps(json.loads(frame))
    return time.perf_counter() - began


def known():
    for name, window in (("uncut", 10**6), ("cut", 250_000)):
        loop, ours, theirs = history(460), [], []
        with running() as daemon, daemon.connect(session="s", window=window, history=True) as conn:
            timed(conn, jsonl(loop.body))
            for number in range(40):
                loop.step("ok", "Bash", command=f"true {number}", ask=False)
                frame = jsonl(loop.body)
                ours.append(timed(conn, frame)[0])
                theirs.append(yardstick(frame))
        ratio = median(ours) / median(theirs)
        print(f"known history, {name}, {len(frame):,} bytes: {1000 * median(ours):.1f} ms, {ratio:.2f}x")


def cut():
    ratios = []
    with running("[history]\nto = 0.15") as daemon:
        for run in range(7):
            frame = jsonl(history(540, f"r{run}m").body)
            with daemon.connect(session=f"s{run}", window=350_000, history=True) as conn:
                took, reply = timed(conn, frame)
            ratios.append(took / median(yardstick(frame) for _ in range(5)))
    whole = reply.count(b'"tool_result"') - reply.count(b" set aside")
    print(f"first sight and cut of {len(frame):,} bytes, {540 - whole} texts set aside: {median(ratios):.0f}x")


def memory():
    loop = Loop(None, 0)
    loop.sent = loop.body | {"messages": []}
    with running() as daemon, daemon.connect(session="s", window=30_000, history=True) as conn:
        for turn in range(1, 3001):
            loop.step(source(f"m{turn}", 12), file_path=f"shop/m{turn}.py", ask=False)
            loop.messages = json.loads(timed(conn, jsonl(loop.body))[1])["messages"]
            if turn in (300, 1000, 3000):
                with open(f"/proc/{daemon.process.pid}/statm") as statm:
                    print(f"after {turn} turns: {int(statm.read().split()[1]) * 4096 / 2**20:.1f} MiB")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("known", "cut", "memory"):
        {"known": known, "cut": cut, "memory": memory}[name]()
