"""Show what ctxd would have done to sessions that an agent has saved. It needs no daemon, and changes nothing.

You see each output that would be shortened, each cut, and what the input would have cost with ctxd and without.

An agent's name stands for the folder where it saves its sessions, and `sample` for a short, made-up session.

examples:
  ctxd replay sample
  ctxd replay claude --html sessions.html
  ctxd replay session.jsonl --window 100000 --config trial.toml
  ctxd replay session.jsonl --window 100000 --cut 1
"""

import argparse
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anyio

from ctxd import logs
from ctxd.agents import REPLAYABLE
from ctxd.agents.recording import Transcript
from ctxd.cli import progress
from ctxd.cli.stories import report_writer
from ctxd.cli.terminal import complain, counted
from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.errors import ConfigError, CtxdError
from ctxd.report import transcript_files
from ctxd.report.forks import Forks
from ctxd.report.replay import replay

MIN_WINDOW, MAX_WINDOW = 1000, 10**9
_SAMPLE_WINDOW = 16_000  # half of its own, so that it shows cuts


def configure(parser: argparse.ArgumentParser) -> None:
    given = f"a transcript, a folder of them, `sample`, or an agent's name: {', '.join(REPLAYABLE)}"
    parser.add_argument("paths", metavar="PATH", nargs="+", help=given)
    parser.add_argument("--window", metavar="N", type=int, help="the window in tokens (default: the model's own)")
    report_writer.add_flags(parser)
    parser.add_argument("--config", metavar="FILE", help="the config file to try (default: your own)")


def run(args: argparse.Namespace) -> int:
    if args.window is not None and not MIN_WINDOW <= args.window <= MAX_WINDOW:
        raise CtxdError(f"--window must be from {MIN_WINDOW:,} to {MAX_WINDOW:,} tokens")
    if args.config and not os.path.exists(args.config):
        raise ConfigError(f"{args.config}: no such file")
    config = Sources(args.config, socket=os.devnull).load()  # a named socket spares a second read, as of a pipe
    places = [place for argument in args.paths for place in transcript_files.places(argument)]
    window = args.window or (_SAMPLE_WINDOW if places == [transcript_files.SAMPLE] else None)
    with report_writer.ReportWriter(args, replayed=True) as shown:
        with logs.silenced(), progress.showing("replaying") as show:
            reading = _Reading(places, show)
            anyio.run(_replay_all, reading, config, window, shown)
        if not shown.total.sessions:
            raise CtxdError(
                f"found no session with an answer of the model's in {', '.join(args.paths)}: {transcript_files.FORMATS}"
            )
        shown.show()
    if reading.unreadable_lines:
        complain(f"skipped {counted(reading.unreadable_lines, 'line')} that could not be read")
    if reading.other_files:
        complain(f"skipped {counted(reading.other_files, 'file')} that held no transcript or could not be read")
    return 0


class _Reading:
    def __init__(self, places: list[Path], show: Callable[[int, int], None]) -> None:
        self.unreadable_lines = self.other_files = 0
        self._places, self._show = places, show
        self._all_bytes = sum(file.stat().st_size for place in places for file in transcript_files.files_in(place))

    def __iter__(self) -> Iterator[tuple[Transcript, Path, Callable[[float], None]]]:
        """Each transcript and its file, with a function to call with the share of it that has been replayed."""
        done = 0.0
        for place in self._places:
            for path in transcript_files.files_in(place):
                file, start = transcript_files.TranscriptFile(path), done
                try:
                    size = path.stat().st_size
                    for transcript, share in file.read():
                        yield transcript, path, partial(self._tell, done, start + share * size)
                        done = start + share * size
                    self.unreadable_lines += file.unreadable_lines
                except (transcript_files.NotATranscript, OSError):
                    if path == place:
                        raise
                    self.other_files += 1

    def _tell(self, start: float, stop: float, share: float) -> None:
        self._show(int(start + share * (stop - start)), self._all_bytes)


async def _replay_all(reading: _Reading, config: Config, window: int | None, shown: report_writer.ReportWriter) -> None:
    forks = Forks()
    for transcript, path, tell in reading:
        story, texts, cuts = await replay(transcript, config, window, tell, forks.count_copied(transcript))
        story.file = str(path)
        shown.add(story, texts.__getitem__, cuts.__getitem__)
