"""`ctxd replay` as a whole process: its CPU time for each MB, its memory as files are added, and a large page.

python -m tests.bench.replay FOLDER_OF_TRANSCRIPTS [WINDOW]
"""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness import CTXD
from tests.report.sessions import call, transcript
from tests.samples import log_of


def measured(home, *args):
    """CPU seconds and peak MiB."""
    child = subprocess.Popen([CTXD, "replay", *map(str, args)], stdout=subprocess.DEVNULL, env={"HOME": str(home)})
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(folder, window="60000"):
    files = sorted(Path(folder).glob("*.jsonl*"))
    megabytes = sum(len((gzip.open if file.suffix == ".gz" else open)(file, "rb").read()) for file in files) / 10**6
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        (home / "tiny.jsonl").write_bytes(transcript("Hello."))
        measured(home, home / "tiny.jsonl")  # which compiles the modules
        print(f"starting: {measured(home, home / 'tiny.jsonl')[0]:.2f} s")
        for times, flags in ((1, []), (1, ["--window", window]), (10, ["--window", window])):
            seconds, memory = measured(home, *files * times, *flags)
            print(f"{times * len(files)} files {flags}: {seconds / (times * megabytes):.2f} s/MB, {memory:.0f} MiB")
        (home / "long.jsonl").write_bytes(transcript(*(call(f"make {n}", log_of(100, n)) for n in range(2000))))
        seconds, memory = measured(home, home / "long.jsonl", "--html", home / "page.html")
        read, written = ((home / name).stat().st_size / 10**6 for name in ("long.jsonl", "page.html"))
        print(f"2,000 logs of {read:.0f} MB: {seconds / read:.2f} s/MB, {memory:.0f} MiB, a page of {written:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
