"""Finds transcripts on the disk, and tells their formats apart by what is in them."""

import gzip
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO

from ctxd.agents import REPLAYABLE, TITLES
from ctxd.agents.agent import SavedInDatabase
from ctxd.agents.recording import Transcript
from ctxd.errors import CtxdError
from ctxd.formats.fields import Json

SAMPLE = Path(__file__).with_name("sample-session.jsonl")
MAX_RECORD_CHARS = 256 * 2**20
_RECORDS_TO_RECOGNISE = 200
_SUFFIXES = (".jsonl", ".json", ".jsonl.gz", ".json.gz", ".db")
_READERS = {name: load() for name, load in REPLAYABLE.items()}
FORMATS = f"ctxd reads the sessions that these agents save: {', '.join(TITLES[name] for name in _READERS)}"


class NotATranscript(CtxdError):
    def __init__(self, file: Path) -> None:
        super().__init__(f"{file} is not a transcript: {FORMATS}")


def places(argument: str) -> list[Path]:
    """The file or folder that an argument names. An agent's name stands for where that agent saves its sessions."""
    if argument.lower() not in _READERS:
        if os.path.exists(argument):
            return [Path(argument)]
        if argument.lower() == "sample":
            return [SAMPLE]
        names = ", ".join([*_READERS, "sample"])
        raise CtxdError(f"no file or folder {argument}; give a transcript, a folder or one of {names}")
    home, patterns = _READERS[argument.lower()].places()
    if found := [place for pattern in patterns for place in sorted(Path(home).glob(pattern))]:
        return found
    raise CtxdError(f"{argument} has saved no sessions in {home}/{patterns[0]}")


def files_in(place: Path) -> Iterator[Path]:
    if not place.is_dir():
        yield place
        return
    for folder, folders, names in os.walk(place):
        folders.sort()
        candidates = (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES))
        yield from filter(Path.is_file, candidates)


class TranscriptFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.unreadable_lines = 0

    def read(self) -> Iterator[tuple[Transcript, float]]:
        """Each conversation, with the share of the file that is done after it. Raises NotATranscript or OSError."""
        suffix = self.path.suffix.lower()
        if suffix == ".db":
            yield from self._from_database()
            return
        with (gzip.open if suffix == ".gz" else open)(self.path, "rt", encoding="utf-8-sig", errors="replace") as text:
            found = self._by_its_reader(self._records(text))
        for done, transcript in enumerate(found, 1):
            yield transcript, done / len(found)

    def _from_database(self) -> Iterator[tuple[Transcript, float]]:
        for reader in _READERS.values():
            if isinstance(reader, SavedInDatabase):
                with suppress(sqlite3.Error):
                    yield from reader.read_database(self.path)
                    return
        raise NotATranscript(self.path)

    def _by_its_reader(self, records: Iterator[Json]) -> list[Transcript]:
        first = []
        for record in islice(records, _RECORDS_TO_RECOGNISE):
            first.append(record)
            for reader in _READERS.values():
                if reader.recognises(record):
                    return reader.read(chain(first, records), self.path)
        raise NotATranscript(self.path)

    def _records(self, text: IO[str]) -> Iterator[Json]:
        """The objects of a JSONL file, or the one object of a file that spreads it over lines."""
        is_first = True  # record, which a line of chatter may precede
        try:
            while line := text.readline(MAX_RECORD_CHARS):
                if line.isspace():
                    continue
                if is_first and line.strip() == "{":
                    line += text.read(MAX_RECORD_CHARS)
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError):
                    record = None
                if isinstance(record, dict):
                    is_first = False
                    yield record
                else:
                    self.unreadable_lines += 1
        except (EOFError, zlib.error, gzip.BadGzipFile):  # what came before the damage is still of use
            self.unreadable_lines += 1
