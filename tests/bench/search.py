"""What a search of a large store costs, as a whole process: python -m tests.bench.search [--originals N]

Each is set against a process that only asks FTS5 for the 20 latest matches, in the same index. The originals are all of
one project, and a small project lies beside it.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from ctxd.config import StoreSettings
from ctxd.refs import ref_of
from ctxd.store import Store, maintenance
from tests.bench.store import LINES, output, until_done
from tests.harness import Daemon

ROUNDS = 7
QUERIES = {
    "rare": "job42x",
    "common": "failed to link",
    "absent": "nowhere",
    "question": "Why did job42x fail to link, and which module was compiled last?",
}
BARE = """
import re, sqlite3, sys
sql = sqlite3.connect(sys.argv[1])
query = " AND ".join(f'"{word}"' for word in re.findall(r"\\w+", sys.argv[2]))
for (shard,) in sql.execute("SELECT id FROM shards").fetchall():
    print(sql.execute(f"SELECT rowid FROM words_{shard}(?) ORDER BY rowid DESC LIMIT 20", (query,)).fetchall())
"""


def fill(home, count):
    originals = home / "store" / "originals"
    originals.mkdir(parents=True)
    with closing(Store(StoreSettings(dir=str(originals.parent), max_mb=10**6), role="gc")) as store:
        for project in ("small", "large"):
            (home / project).mkdir()
            store.projects.note_folder(project, str(home / project))
        store.put_many([(output(number, LINES // 2).encode(), "bash") for number in range(100)], session="small")
        for data in (output(number, LINES).encode() for number in range(count)):
            (originals / ref_of(data)).write_bytes(data)
        maintenance.reconcile(store)
        unlisted = store.projects.hidden_from(None).symmetric_difference(store.files.refs())
        store.index.write(lambda sql: store.projects.add_for_session(sql, unlisted, "large"))
        print(f"{count:,} originals, indexed in {sum(until_done(store.maintain)):.0f} s")


def timed(command, **options):
    """Median seconds on the clock, and of the processor."""

    def now():
        return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    rounds = []
    for _ in range(ROUNDS):
        before = now()
        done = subprocess.run(command, capture_output=True, **options)
        assert done.returncode in (0, 1) and b"Traceback" not in done.stderr, done.stderr
        rounds.append([after - began for began, after in zip(before, now(), strict=True)])
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def compare(home, what, flags):
    environment = os.environ | {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    for project in ("large", "small"):
        for kind, words in QUERIES.items():
            search = [sys.executable, "-m", "ctxd", "search", *flags, words]
            wall, cpu = timed(search, cwd=home / project, env=environment)
            bare_wall, bare_cpu = timed([sys.executable, "-c", BARE, home / "store" / "search.db", words])
            print(
                f"{what}, {project} project, {kind}: {wall:.2f} s ({cpu:.2f} s of CPU); "
                f"bare FTS5 {bare_wall:.3f} s ({bare_cpu:.3f} s): {cpu / bare_cpu:.1f}x the CPU"
            )


def measure(home):
    daemon = Daemon(home, "[store]\nmax_mb = 1000000\n", store=home / "store")
    compare(home, "daemon down", daemon.flags)
    try:
        compare(home, "daemon up", daemon.start().flags)
    finally:
        daemon.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--originals", type=int, default=100_000)
    count = parser.parse_args().originals
    with tempfile.TemporaryDirectory(prefix="ctxd-") as home:
        fill(Path(home), count)
        measure(Path(home))


if __name__ == "__main__":
    main()
