"""Records are treated alike, however a tool wraps or spells them, and `ctxd get` follows their pointers."""

import json
import re
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.framing.literals import read_literal
from ctxd.retrieval.pointer import value_at
from tests.tiers.summaries.reading import NAMES, shown


def block(text):
    return json.dumps({"content": [{"type": "text", "text": text}]})


FORMS = {
    "Python": repr,
    "Python with objects": lambda rows: repr([row | {"day": date(2026, 1, 2), "pair": (1, 2)} for row in rows]),
    "JavaScript": lambda rows: re.sub(r"'(\w+)':", r"\1:", repr(rows)).replace("None", "undefined"),
    "Python, a row on each line": lambda rows: "\n".join(map(repr, rows)),
    "NaN": lambda rows: json.dumps([row | {"note": float("nan")} for row in rows]),
    "in a sentence": lambda rows: f"The query gave {json.dumps(rows)} (3 ms)",
    "in a fence": lambda rows: f"Orders:\n```json\n{json.dumps(rows, indent=2)}\n```\nUse [page] for more.",
    "cut off": lambda rows: json.dumps(rows, indent=2)[:-60] + "\n... [truncated]",
    "under headings": lambda rows: f"== old ==\n{json.dumps(rows[:9])}\n== new ==\n{json.dumps(rows[9:])}\n",
    "after text in a string": lambda rows: block(f"Contents of the page:\n{json.dumps(rows)}"),
    "in a repr": lambda rows: f"content=[Text(text={block(json.dumps(rows, indent=2))!r})] isError=False",
    "a string in each row": lambda rows: json.dumps([{"message": json.dumps(row)} for row in rows]),
    "a list of strings": lambda rows: json.dumps(list(map(json.dumps, rows))),
}


def orders(count):
    return [
        {"id": n, "email": f"{NAMES[n % 99]}{n}@a.test", "status": "disputed" if n == 21 else "paid", "note": None}
        for n in range(count)
    ]


@pytest.mark.parametrize("form", FORMS)
def test_a_few_records_are_folded(form):
    result = shown(FORMS[form](orders(40)), tool="mcp__db__query")
    assert result.startswith("[ctxd: folded")
    assert all(row["email"] in result for row in orders(39))


@pytest.mark.parametrize("form", FORMS)
def test_the_odd_record_of_many_is_shown_and_its_pointer_leads_to_it(form):
    text = FORMS[form](orders(1500))
    result = shown(text, tool="mcp__db__query")
    row = re.search(r"^(\d+)\|.*status=disputed", result, re.MULTILINE)
    table = re.findall(r"rows at (.*)/#:", result[: row.start()])[-1]
    assert orders(22)[21]["email"] in row[0]
    assert b"disputed" in value_at(text.encode(), f"{table}/{row[1]}")


def test_data_in_source_code_keeps_its_spelling():
    text = f"ORDERS = {orders(60)!r}\n"
    assert shown(text, "curl -s example.test/orders.py") == text


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("a'\\\n ,]é"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a:{"), inner, max_size=3),
)


@given(st.lists(VALUES, max_size=4))
def test_what_python_prints_is_read_back_as_it_was(value):
    assert json.loads(read_literal(repr(value).encode(), 0).json) == value
