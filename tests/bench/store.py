"""What a full store costs: python -m tests.bench.store [--originals N]

Two stores at their size limit, so that each new output evicts an old one, take the same 4 KB outputs turn by turn.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ctxd.config import StoreSettings
from ctxd.refs import ref_of
from ctxd.store import Store, index, maintenance, records
from tests.harness import Daemon

FEW = 100
ROUNDS = 400
LINES = 110


def output(number, lines):
    chance = random.Random(number)
    rows = (f"{chance.getrandbits(32):08x} compiled src/module_{chance.randrange(9999)}.c" for _ in range(lines))
    return "\n".join([*rows, f"error: job{number}x failed to link\n"])


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def until_done(step):
    durations, more = [], True
    while more:
        began = time.perf_counter()
        more = step()
        durations.append(time.perf_counter() - began)
    return durations


def filled(folder, count):
    """Written straight to the disk and adopted, which is also how a lost index is rebuilt."""
    (folder / "originals").mkdir(parents=True)
    total = sum(
        (folder / "originals" / ref_of(data)).write_bytes(data)
        for data in (output(number, LINES).encode() for number in range(count))
    )
    store = Store(StoreSettings(dir=str(folder), max_mb=10**6), role="gc")
    rebuild_s, steps = seconds(maintenance.reconcile, store), until_done(store.maintain)
    for batch in range(0, min(count, records.MAX_SETTLED_ROWS), FEW):
        store.save_records(records.SETTLED, {str(batch + n): b"summary " * 100 for n in range(FEW)})
    store.search_index.database.close()
    share = (folder / "search.db").stat().st_size / total
    print(f"{count:,} originals, {total / 1e6:.1f} MB")
    print(f"  index rebuilt in {rebuild_s:.2f} s")
    print(f"  indexed for search in {sum(steps):.1f} s, to {share:.0%} of their size", end="; ")
    print(f"median step {statistics.median(steps) * 1000:.0f} ms, longest {max(steps) * 1000:.0f} ms")
    on_disk = store.index.read(index.block_bytes) + store.files.overhead_bytes()
    store.settings = replace(store.settings, max_mb=on_disk / 2**20)  # full, so that each output evicts another
    until_done(store.maintain)
    return store


def batch_or_one_by_one(store):
    batch, single = ([os.urandom(2048) for _ in range(500)] for _ in range(2))
    together = seconds(partial(store.put_many, session="s"), [(text, None) for text in batch])
    apart = sum(seconds(partial(store.put, session="s"), text) for text in single)
    print(f"500 texts of 2 KB: {together * 1000:.0f} ms as a batch, {apart / together:.0f}x as long one by one")


def compare(what, first_number, takers):
    times = [[], []]
    for number in range(first_number, first_number + ROUNDS):
        text = output(number, LINES)
        for side in (number % 2, 1 - number % 2):
            times[side].append(seconds(takers[side], text, str(number)))
    few, many = (statistics.median(each) * 1000 for each in times)
    print(f"{what}: median {few:.2f} ms in the small store, {many:.2f} ms in the large one: {many / few:.2f}x")


def keep(store, text, call_id):
    store.settled("s", call_id, ref_of(text.encode()))
    store.settle("s", call_id, store.put(text.encode(), session="s", tool="bash"), text[:800])


def send(agent, text, call_id):
    assert agent.tier(text, id=call_id) != text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--originals", type=int, default=100_000)
    counts = FEW, parser.parse_args().originals
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ctxd-")))
        stores = [stack.enter_context(closing(filled(home / str(n), count))) for n, count in enumerate(counts)]
        compare("the store's share of an output", 10**9, [partial(keep, store) for store in stores])
        batch_or_one_by_one(stack.enter_context(closing(Store(StoreSettings(dir=str(home / "batch"))))))
        agents = []
        for n, store in enumerate(stores):
            config = f"[store]\nmax_mb = {store.settings.max_mb}\n"
            daemon = Daemon(home, config, name=f"daemon{n}", store=Path(store.settings.dir))
            stack.callback(daemon.kill)
            agents.append(stack.enter_context(daemon.start().connect(session="s")))
        compare("an output through the daemon", 2 * 10**9, [partial(send, agent) for agent in agents])


if __name__ == "__main__":
    main()
