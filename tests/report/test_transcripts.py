"""The fixtures were saved by the real agents, at work against the scripted model, and then trimmed."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from ctxd.agents.recording import RecordedCall, Transcript
from ctxd.events import Prompt, ToolResult
from ctxd.report.transcript_files import NotATranscript, TranscriptFile, files_in, places
from ctxd.streams import Reader
from tests.agents.installs import forget_agent_homes
from tests.agents.profiles import write
from tests.harness import FIXTURES, jsonl

SAVED = FIXTURES / "transcripts"
EXPORT = json.loads((SAVED / "opencode/export.json").read_text())


def read(path):
    return [transcript for file in files_in(path) for transcript, _ in TranscriptFile(file).read()]


def results(transcript):
    return [each for exchange in transcript.calls for each in exchange.given if isinstance(each, ToolResult)]


@pytest.mark.parametrize(
    ("file", "calls"),
    [
        ("claude/session.jsonl", 6),
        ("codex/rollout.jsonl", 5),
        ("pi/session.jsonl", 5),
        ("gemini/session.jsonl", 4),
        ("opencode/export.json", 6),
    ],
)
def test_each_call_comes_once_with_its_command_its_exit_code_and_the_usage(file, calls):
    (transcript,) = read(SAVED / file)
    check, source, image, *_ = results(transcript)

    assert transcript.source == file.partition("/")[0] and transcript.agent is None and transcript.model
    assert len(results(transcript)) == calls and "Run the checks." in transcript.request
    assert (check.command, check.exit_code, check.text.count("part 7 differs")) == ("./check 150 3", 3, 1)
    assert "return n * 7" in source.text and "iVBOR" not in image.text
    assert transcript.calls[0].tokens == 12_000


@pytest.mark.parametrize("file", ["codex/rollout.jsonl", "gemini/session.jsonl"])
def test_rows_on_a_stream_give_the_same_exit_codes(file):
    reader, (transcript,) = Reader(), read(SAVED / file)
    events = [event for row in (SAVED / file).read_text().splitlines() for event in reader.read(json.loads(row))]
    streamed = {event.id: event.exit_code for event in events if isinstance(event, ToolResult)}
    assert streamed == {result.id: result.exit_code for result in results(transcript)} and 3 in streamed.values()


@pytest.mark.parametrize(
    ("opening", "request_"),
    [
        (Prompt(text="/clear"), "Go on."),
        (Prompt(text="Read this skill first.", author="agent"), "Go on."),
        (Prompt(text="<system-reminder>Be brief.</system-reminder>"), "Go on."),
        (Prompt(text="<system-reminder>Be brief.</system-reminder>\nMend it."), "Mend it."),
        (Prompt(text="<div> is not closed."), "<div> is not closed."),
        (Prompt(text="/etc/hosts is wrong."), "/etc/hosts is wrong."),
    ],
)
def test_the_request_is_the_first_that_a_person_wrote(opening, request_):
    assert Transcript("any", "s", calls=[RecordedCall([opening, Prompt(text="Go on.")])]).request == request_


def prompts_in(home, *rows):
    (home / "t.jsonl").write_bytes(jsonl(*rows))
    (transcript,) = read(home / "t.jsonl")
    return [(each.author, each.text) for each in transcript.calls[0].given]


def test_codex_gives_each_text_once_with_the_author_that_its_kind_shows(home):
    kinds = {"Rules.": "agents_md.instructions", "ok": "shell.user_command", "<b>Go</b>": "user.text", "On.": "unknown"}
    message = {"role": "user", "content": [{"type": "input_text", "text": text} for text in kinds]}
    message["internal_chat_message_metadata_passthrough"] = {"content_item_kinds": list(kinds.values())}
    rows = [
        {"type": "response_item", "payload": message},
        {"type": "event_msg", "payload": {"type": "user_message", "message": "<b>Go</b>"}},
        {"type": "response_item", "payload": {"role": "assistant", "content": "Done."}},
    ]
    expected = [("agent", "Rules."), ("tool", "ok"), (None, "<b>Go</b>"), (None, "On.")]
    assert prompts_in(home, *rows) == expected
    streamed = [event for row in rows for event in Reader().read(row) if isinstance(event, Prompt)]
    assert [(each.author, each.text) for each in streamed] == expected


def test_what_claude_code_flags_as_its_own_is_kept_as_the_agents(home):
    rows = [
        {"type": "user", "isMeta": True, "message": {"content": "A skill."}},
        {"type": "user", "message": {"content": "Go on."}},
        {"type": "assistant", "message": {"content": "Done."}},
    ]
    assert prompts_in(home, *rows) == [("agent", "A skill."), (None, "Go on.")]


def test_what_opencode_flags_as_its_own_is_kept_as_the_agents(home):
    parts = [{"text": "A file.", "synthetic": True}, {"text": "Only shown.", "ignored": True}, {"text": "Go on."}]
    messages = [
        {"info": {"role": "user"}, "parts": [{"type": "text", **part} for part in parts]},
        {"info": {"role": "assistant"}, "parts": [{"type": "text", "text": "Done."}]},
    ]
    assert prompts_in(home, {"info": {"id": "s"}, "messages": messages}) == [("agent", "A file."), (None, "Go on.")]


@pytest.mark.parametrize(
    "file",
    ["claude/compacted.jsonl", "codex/rollout.jsonl", "pi/session.jsonl", "gemini/compressed.jsonl", "opencode"],
)
def test_a_compaction_starts_the_history_anew_from_its_summary(file):
    (transcript,) = read(SAVED / file)
    (resumed,) = [exchange for exchange in transcript.calls if exchange.after_compaction]
    assert resumed.given[0].text and resumed.given[0].author == "model"


@pytest.mark.parametrize("folder", ["claude", "gemini"])
def test_a_sub_agent_belongs_to_its_session(folder):
    found = read(SAVED / folder)
    (inner,) = [transcript for transcript in found if transcript.agent]
    assert inner.request == "Check part two." and results(inner)[0].command == "./check 2 0"
    assert inner.session in [transcript.session for transcript in found if not transcript.agent]


def test_sub_agents_in_their_sessions_own_file_get_a_window_of_their_own(home):
    rows = [(SAVED / "claude" / name).read_bytes() for name in ("session/subagents/agent.jsonl", "session.jsonl")]
    (home / "both.jsonl").write_bytes(b"".join(rows))
    assert [len(results(each)) for each in read(home / "both.jsonl")] == [6, 1]


@pytest.mark.parametrize(
    ("name", "saved", "unreadable"),
    [
        ("a.jsonl", lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), 0),
        ("a.JSONL.GZ", gzip.compress, 0),
        ("a.jsonl.gz", lambda data: gzip.compress(data)[:-4], 1),
        ("a.jsonl", lambda data: data + b'{"type":"message","message":{"ro', 1),
        ("a.jsonl", lambda data: b'{"type":"new"}\n\n[1]\n\xff\x00\n' + data + b'{"type":"message","message":7}\n', 2),
    ],
)
def test_damage_and_unknown_records_cost_only_themselves(home, name, saved, unreadable):
    (home / name).write_bytes(saved((SAVED / "pi/session.jsonl").read_bytes()))
    file = TranscriptFile(home / name)
    assert [each for each, _ in file.read()] == read(SAVED / "pi") and file.unreadable_lines == unreadable


@pytest.mark.parametrize("name", ["notes.txt", "data.jsonl", "other.db", "not.gz"])
def test_a_file_of_another_kind_gets_the_names_of_the_formats(home, name):
    (home / name).write_text('{"type": "user", "name": "Ada"}\n' * 50)
    with pytest.raises(NotATranscript, match=r"Claude Code, opencode, Gemini CLI, Codex, pi"):
        read(home / name)


def test_opencodes_database_and_its_older_folders_read_like_its_export(home, monkeypatch):
    forget_agent_homes(monkeypatch)
    folder, info = home / ".local/share/opencode", EXPORT["info"]
    write(folder / f"storage/session/project/{info['id']}.json", info)
    with closing(sqlite3.connect(folder / "opencode.db")) as database, database:
        database.execute("CREATE TABLE session(id, parent_id, directory, time_created)")
        database.execute("CREATE TABLE message(id, session_id, time_created, data)")
        database.execute("CREATE TABLE part(id, message_id, data)")
        database.execute("INSERT INTO session VALUES (?, NULL, ?, 0)", (info["id"], info["directory"]))
        for message in EXPORT["messages"]:
            id = message["info"]["id"]
            write(folder / f"storage/message/{info['id']}/{id}.json", message["info"])
            database.execute("INSERT INTO message VALUES (?, ?, 0, ?)", (id, info["id"], json.dumps(message["info"])))
            for part in message["parts"]:
                write(folder / f"storage/part/{id}/{part['id']}.json", part)
                database.execute("INSERT INTO part VALUES (?, ?, ?)", (part["id"], id, json.dumps(part)))

    assert [read(place) for place in places("opencode")] == [read(SAVED / "opencode")] * 2


def test_geminis_older_single_object_reads_like_its_rows(home):
    header, *rows = map(json.loads, (SAVED / "gemini/session.jsonl").read_text().splitlines())
    write(home / "session.json", header | {"messages": list({row["id"]: row for row in rows if "id" in row}.values())})
    assert read(home / "session.json") == read(SAVED / "gemini/session.jsonl")


def test_codexs_first_format_with_bare_items_and_wrapped_outputs(home):
    context = "<environment_context>\n  <cwd>/src</cwd>\n</environment_context>"
    rows = [
        {"id": "old", "timestamp": "2025-06-01T10:00:00Z", "instructions": None},
        {"record_type": "state"},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": context}]},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Build it."}]},
        {"type": "function_call", "name": "shell", "call_id": "1", "arguments": '{"command":["bash","-lc","make"]}'},
        {"type": "function_call_output", "call_id": "1", "output": '{"output":"no\\n","metadata":{"exit_code":2}}'},
    ]
    (home / "old.jsonl").write_bytes(jsonl(*rows))
    (transcript,) = read(home / "old.jsonl")
    (result,) = results(transcript)
    assert (transcript.session, transcript.request) == ("old", "Build it.")
    assert (result.command, result.text, result.exit_code) == ("make", "no\n", 2)
