"""What must hold for any bytes. Each target also has seeds for the fuzzer to start from."""

import contextlib
import gzip
import json

from ctxd.events import ToolResult
from ctxd.framing import jsontext
from ctxd.framing.framer import Framer, every_frame, frames_in
from ctxd.framing.grammars import JSONL, SSE
from ctxd.refs import to_text
from ctxd.streams import Reader, WrongShape
from ctxd.streams.inert import first_of_interest
from ctxd.tiers import calls, summaries
from ctxd.tiers.focus import Focus
from tests.harness import FIXTURES
from tests.tiers.summaries.reading import L1_BYTES, summary_of


def framers(data):
    step = 1 + len(data) % 7
    for grammar in (SSE, JSONL):
        results = []
        for chunks in ([data], [data[at : at + step] for at in range(0, len(data), step)]):
            framer = Framer(grammar)
            runs = [run for chunk in chunks for _, run in framer.feed(chunk, 2**20)]
            runs += [run for _, run in framer.finish()]
            assert b"".join(runs) == data
            results.append([run[a:b] for run in runs for a, b in frames_in(grammar, run, every_frame)])
        assert results[0] == results[1]
        for frame in results[0]:
            if payload := grammar.payload(frame):
                assert grammar.with_payload(frame, payload) == frame


def _events(grammar, data, find):
    reader, events = Reader(), []
    for start, end in frames_in(grammar, data, find):
        payload = grammar.payload(data[start:end])
        with contextlib.suppress(jsontext.Unreadable, WrongShape):
            frame = jsontext.decode(payload)
            events += [(payload, event) for event in reader.read(frame)] if isinstance(frame, dict) else []
    return events


def dialects(data):
    for grammar in (SSE, JSONL):
        events = _events(grammar, data, every_frame)
        assert _events(grammar, data, first_of_interest) == events
        for payload, event in events:
            for copy in event.copies if isinstance(event, ToolResult) else ():
                value = json.loads(jsontext.splice(payload, {copy.at: "replaced"}))
                for step in copy.at:
                    value = value[step]
                assert value == "replaced"


def summarisers(data):
    text = to_text(data)
    calls.is_read(text[:40], text)
    for scaled in (text, text * 8):
        summary = summary_of(scaled, exit_code=len(data) % 2)
        assert len(summary.encode()) <= L1_BYTES
        assert len(summaries.excerpt(scaled, 300, Focus()).encode()) <= 300


def _contents(folder):
    for file in sorted((FIXTURES / folder).iterdir()):
        yield gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


def _stream_seeds():
    for content in _contents("streams"):
        lines = [line for line in content.splitlines(keepends=True) if len(line) < 2000]
        yield from (b"".join(lines[at : at + 4]) for at in range(0, len(lines), 4))


def _output_seeds():
    for content in _contents("outputs"):
        yield from (content[:3000], content[-3000:])


TARGETS = {
    "framers": (framers, _stream_seeds),
    "dialects": (dialects, _stream_seeds),
    "summarisers": (summarisers, _output_seeds),
}
