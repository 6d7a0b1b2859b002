"""A fold leaves nothing out: each is undone here from its text alone."""

import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from ctxd.tiers.summaries.folds import fold
from ctxd.tiers.summaries.json.source import parse

HEADER = re.compile(r"\[(\d+) (keyed )?rows at (.*?/#.*?): #((?:\|[^|]*)*)\]")
USUAL = re.compile(r"\[unless a row says otherwise: (.*)\]")
COPIES = re.compile(r"\[in every row: (.*)\]")


def folded(text):
    data = text.encode()
    return fold(data, parse(data), 10 * len(data))


def steps(pointer):
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")]


def leaves(value, at=()):
    """A document's content: each value that holds no other, by its place."""
    if not value or not isinstance(value, dict | list):
        return {at: json.dumps(value)}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, member in members for place, leaf in leaves(member, (*at, str(key))).items()}


def take_cell(text):
    """The value at the start of the text, as a list of none or one, and the text after it."""
    if text[:1] in ('"', "[", "{"):
        value, end = json.JSONDecoder().raw_decode(text)
        return [value], text[end + 1 :]
    cell, _, rest = text.partition("|")
    is_json = re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d+)?|true|false|null", cell, re.ASCII)
    return [json.loads(cell) if is_json else cell] if cell else [], rest


def named_cells(text):
    cells = {}
    while text:
        name, _, text = text.partition("=")
        cells[name], text = take_cell(text)
    return cells


def unfolded_json(text):
    content, tables, root = {}, {}, None
    for line in text.removesuffix("\n").split("\n"):
        if header := HEADER.fullmatch(line):
            if not root or not header[3].startswith(f"{root}/"):
                tables, root = {}, header[3]
            table = tables[header[3].removeprefix(root)] = {"names": header[4].split("|")[1:], "usual": {}}
        elif usual := USUAL.fullmatch(line):
            table["usual"] = named_cells(usual[1])
        elif copies := COPIES.fullmatch(line):
            table["copies"] = dict(pair.split(" equals ") for pair in copies[1].split("|"))
        elif line.startswith(("/", "{", "[")):
            pointer, _, value = line.partition(": ") if line.startswith("/") else ("", "", line)
            if not re.fullmatch(r"\[\d+ items\]", value):
                content |= leaves(json.loads(value), tuple(steps(pointer)[1:]))
        else:
            if line.startswith('"'):
                key, end = json.JSONDecoder().raw_decode(line)
                inner, _, rest = line[end:].partition("|")
                label = key.replace("~", "~0").replace("/", "~1") + inner
            else:
                label, _, rest = line.partition("|")
            patterns = {path: "[^/]*" + re.escape(path).replace("\\#", r"\d+") for path in tables}
            table = next(tables[path] for path, pattern in patterns.items() if re.fullmatch(pattern, label))
            cells = dict(table["usual"])
            for name in table["names"]:
                cells[name], rest = take_cell(rest)
            cells |= {copy: cells[name] for copy, name in table.get("copies", {}).items()}
            for name, values in (cells | named_cells(rest)).items():
                for value in values:
                    inner = [] if name == "#value" else steps(name)
                    content |= leaves(value, (*steps(root)[1:-1], *steps(label), *inner))
    return content


KEYS = st.sampled_from(["id", "name", "items", "tags", "a/b", "~", "x y", "0", "a|b", "a=b", "", "#", "키"])
STRINGS = st.sampled_from(
    ["", " a", "a ", "1", "1e3", "true", "a|b", "a=b", "[x", '"', "a\nb", "\\", "a plain and long text"]
)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | STRINGS
    | st.text(max_size=6)
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=3
)


def tables_of(values):
    """Records that mostly repeat a few models, as real ones do."""
    record = st.fixed_dictionaries(
        {"a_long_identifier": values}, optional=dict.fromkeys(["name", "a/b", "x y"], values)
    )
    return st.lists(st.tuples(record, st.integers(1, 5)), min_size=1, max_size=3).map(
        lambda runs: [each for each, times in runs for _ in range(times)]
    )


TABLES = tables_of(VALUES | tables_of(VALUES))
KEYED = st.tuples(TABLES, KEYS).map(lambda drawn: {drawn[1] * n + "k" * n: row for n, row in enumerate(drawn[0])})
DOCUMENTS = (
    TABLES
    | KEYED
    | st.lists(TABLES, min_size=1, max_size=3)
    | st.dictionaries(KEYS, TABLES | KEYED | VALUES, min_size=1, max_size=3)
)


@settings(max_examples=60)
@given(DOCUMENTS, st.sampled_from([None, 2]))
def test_json_can_be_rebuilt_from_its_fold(document, indent):
    assert unfolded_json(folded(json.dumps(document, indent=indent))) == leaves(document)


PATHS = st.sampled_from(["a.py", "src/a.py", "src/v-1-b.py", "C:\\x\\a.cs", "my docs/a b.md", "Makefile", "1.txt"])
PLACES = st.sampled_from([":12:", ":13:", "-11-", ":", "(7,31): "])
TEXTS = st.sampled_from(["", "x = 1", "  y: 2", "12:30", "b.py:3:", "-4-", "File: a"])
OTHERS = st.sampled_from(["--", "", "  ^^^", "3 errors", "12:00 done", "File: b.py", ":)"])


@given(st.lists(st.tuples(PATHS, PLACES, TEXTS).map("".join) | OTHERS, min_size=1, max_size=12), st.integers(1, 3))
def test_hits_can_be_rebuilt_from_their_fold(lines, times):
    lines = [line for line in lines for _ in range(times)]
    if result := folded("\n".join(lines) + "\n"):
        rebuilt, path = [], None
        for line in result.removesuffix("\n").split("\n"):
            if line.startswith("File: "):
                path = line.removeprefix("File: ")
            elif place := re.match(r"\d+([:-])|:|\(\d+,\d+\): ", line):
                rebuilt.append(path + (place[1] or "") + line)
            else:
                rebuilt.append(line)
        assert rebuilt == lines


@given(
    st.lists(st.lists(st.sampled_from(["", "a", "b c", "-", "12"]), min_size=3, max_size=3), min_size=9, max_size=20)
)
@settings(max_examples=20)
def test_a_drawn_table_keeps_each_cell_in_its_column(rows):
    rows = [[f"row{n}", *row] for n, row in enumerate(rows)]
    result = folded("".join("| " + " | ".join(cell.ljust(9) for cell in row) + " |\n" for row in rows))
    assert [line.split("|")[1:-1] for line in result.splitlines()] == rows


def test_a_column_that_repeats_another_is_given_once():
    rows = [{"id": n, "text": f"the text of row {n}", "plain": f"the text of row {n}"} for n in range(30)]
    result = folded(json.dumps(rows))
    assert (result.count("the text of row 7"), unfolded_json(result)) == (1, leaves(rows))


MESSAGES = st.sampled_from(["error: " + "no such name " * 9, "warning: unused", "E501 too long\n  x = 1\n  ^"])


@given(st.lists(st.tuples(st.sampled_from(["a.py", "b.py"]), MESSAGES), min_size=12, max_size=30))
@settings(max_examples=30)
def test_findings_can_be_rebuilt_from_their_fold(findings):
    findings = [(path, f"{n}:5:", text) for n, (path, text) in enumerate(sorted(findings * 2, key=lambda f: f[0]))]
    result = folded("".join(f"{path}:{place} {text}\n" for path, place, text in findings))
    rebuilt = [
        (path, place, text)
        for path, own in re.findall(r"File: (.*)\n((?:[\d ].*\n)+)", result)
        for places, text in re.findall(r"((?:\d+:5: )+)(.*(?:\n .*)*)", own)
        for place in places.split()
    ]
    assert sorted(rebuilt) == sorted(findings)


def test_an_aligned_table_with_an_empty_cell_is_not_folded():
    rows = [f"{n:<9}{'' if n == 4 else 'up':9}{n}d" for n in range(9)]
    assert folded("\n".join(rows)) is None


def test_json_that_is_cut_off_inside_a_string_loses_only_escapes_and_padding():
    inner = json.dumps([{"name": f'a "b"  {n}', "n": n} for n in range(60)], indent=4)
    result = folded("text=" + repr(json.dumps({"text": inner}))[:-300])
    assert all(f"{n}|{json.dumps(row['name'])}|{n}" in result for n, row in enumerate(json.loads(inner)[:55]))


def test_json_with_a_repeated_key_keeps_both_values():
    assert '"a":1,"a":2' in folded('[\n  {"a": 1, "a": 2}\n]')


def test_json_with_a_gap_in_its_middle_keeps_the_spaces_in_its_strings():
    text = json.dumps([{"note": f"one, two: number {n}"} for n in range(60)])
    text = text[:325] + "…9 tokens truncated…" + text[-302:]
    assert folded(text).count("one, two: number") == text.count("one, two: number")
