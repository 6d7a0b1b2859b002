import json
import re

from ctxd.retrieval.paging import page
from tests.bench.cases import load_cases
from tests.harness import FIXTURES
from tests.tiers.summaries.reading import GAP, NAMES, REF, assert_quotes, body, routine, summary_of

TEXTS = {case.name: case.text for case in load_cases(FIXTURES / "outputs")}


def test_json_rows_are_labelled_by_their_pointers_and_gaps_name_the_rest():
    value = {"a/b~": [{"id": f"r{n}", "state": "held" if n == 1777 else "sent"} for n in range(3000)], "next": "c9"}
    summary = summary_of(json.dumps(value))
    rows = dict(re.findall(r"^(\d+)\|r(\d+)", summary, re.MULTILINE))
    assert all(label == number for label, number in rows.items())
    skipped = sum(int(b) - int(a) + 1 for a, b in re.findall(r"\[… /a~1b~0/(\d+) to \S+/(\d+)\]", summary))
    assert skipped + len(rows) == 3000
    assert all(part in summary for part in ("1777|r1777|state=held", "sent ×2999, held ×1", '"next":"c9"', "--pointer"))


def test_json_keeps_the_text_around_it_and_the_spelling_of_its_numbers():
    records = ",".join(['{"price":1.10,"serial":123456789012345678901234567890}'] * 200)
    summary = summary_of(f"HTTP/1.1 409 Conflict\r\n\r\n[{records}]\nExit code: 22\n")
    assert (body(summary)[0], body(summary)[-1]) == ("HTTP/1.1 409 Conflict", "Exit code: 22")
    assert "price=1.10|serial=123456789012345678901234567890" in summary


def test_a_log_inside_json_is_chosen_from():
    log = routine(300) + "error: no space left\n" + routine(300)
    assert "error: no space left" in body(summary_of(json.dumps({"job": 7, "output": log})))


def test_large_records_are_listed_by_name():
    summary = summary_of(json.dumps([{"number": n, "title": NAMES[n], "body": "text " * 300} for n in range(30)]))
    assert all(name in summary for name in NAMES[:10])


def test_json_without_its_start_is_read_in_pieces():
    text = TEXTS["json-minified.json"][500:]
    summary = summary_of(text)
    assert "upstream connect timeout" in summary
    assert_quotes(summary, text)


def test_a_byte_gap_names_exactly_what_get_must_fetch():
    text = "".join(f"배치 {n} stored" + " kept" * (n % 7) + ("fatal: locked" * (n == 300)) + "}," for n in range(900))
    lines = body(summary_of(text, exit_code=1))
    gaps = {line: f"{gap[4]}:{gap[5]}" for line in lines if (gap := GAP.fullmatch(line))}
    parts = [
        page(text.encode(), REF, byte_range=gaps[line]).body.decode() if line in gaps else line
        for line in lines
        if not line.endswith(" similar]")
    ]
    assert len(gaps) >= 2
    assert "".join(parts) == text


def test_an_aligned_table_keeps_its_header_and_odd_rows():
    rows = [f"{name:12}{'Pending' if name == 'mot' else 'Running':12}{n % 9}d" for n, name in enumerate(NAMES)]
    summary = summary_of("\n".join(["NAME        STATUS      AGE", *rows]))
    assert "[144 rows; STATUS: Running ×143, Pending ×1]" in summary
    assert "mot         Pending" in summary


def test_a_quoted_comma_does_not_shift_a_column():
    rows = [f'{n},"{name}, Ltd",{9000 if n == 70 else n % 50}' for n, name in enumerate(NAMES * 2)]
    assert rows[70] in body(summary_of("\n".join(["id,company,weight", *rows])))


def test_a_failed_search_keeps_its_folders_and_its_error():
    paths = [f"./{folder}/{name}.py" for folder in ("api", "web", "jobs") for name in NAMES]
    paths.insert(200, "find: ‘./vault’: Permission denied")
    summary = summary_of("\n".join(paths), command="cd app && find . -type f", exit_code=1)
    assert all(part in summary for part in ("[144 under ./api]", "[144 under ./web]", "Permission denied"))


def test_hits_grouped_under_their_files_keep_every_file():
    hits = "".join(f"  Line {n}: raise Error({name})\n" for n, name in enumerate(NAMES[:30]))
    summary = summary_of("".join(f"src/{name}.py:\n{hits}\n" for name in NAMES[:12]), tool="Grep")
    assert all(f"src/{name}.py:" in summary for name in NAMES[:12])


def test_callbacks_among_hits_do_not_crowd_out_the_definitions():
    calls = [f"a.js:{n}:    function () {{ parse({name * 20}, limit); }}," for n, name in enumerate(NAMES * 3)]
    named = [f"a.js:{500 + n}:function {name}(limit) {{" for n, name in enumerate(NAMES[:20])]
    summary = summary_of("\n".join(calls + named), command="grep -rn limit .")
    assert all(line in summary for line in named)


def test_a_diff_keeps_every_file_and_some_changes():
    summary = summary_of(TEXTS["git-diff.txt"])
    assert all(line in summary for line in re.findall(r"^diff --git .*", TEXTS["git-diff.txt"], re.MULTILINE))
    assert any(re.match(r"\+[^+]", line) for line in body(summary))


def test_a_document_keeps_its_headings():
    summary = summary_of(TEXTS["guide.md"])
    assert all(line in summary for line in re.findall(r"^## .*", TEXTS["guide.md"], re.MULTILINE))


def test_a_failure_after_a_diff_is_not_taken_for_part_of_it():
    assert "KeyError: 'CHF'" in summary_of(TEXTS["git-diff.txt"] + TEXTS["pytest-verbose-failures.txt"])


def test_a_failure_that_prints_markup_is_not_taken_for_a_page():
    dump = "    <div>\n      <span />\n    </div>\n" * 100
    text = f"FAIL cart.test.js\n  Error: no button named Pay\n{dump}  Error: no total\n{dump}  > 18 | pay()\n"
    assert "Error: no total" in summary_of(text)


def test_a_gaps_pointer_can_be_followed_into_a_string_and_a_stream_of_values():
    rows = [{"id": f"r{n}", "note": f"about {name}"} for n, name in enumerate(NAMES * 9)]
    for text in (json.dumps({"text": json.dumps(rows)}), "\n".join(json.dumps(row, indent=2) for row in rows)):
        pointer, row = re.search(r"\[… (\S*/(\d+)) to", summary_of(text)).groups()
        assert json.loads(page(text.encode(), REF, pointer=pointer).body) == rows[int(row)]
