"""What stands for a text that was set aside."""

import pytest

from ctxd.cuts import stubs
from ctxd.cuts.definitions import definitions
from ctxd.events import ToolResult
from ctxd.formats.calls import tool_call
from ctxd.history import Called, Result
from ctxd.refs import ref_of
from tests.cuts.loop import source
from tests.samples import NEEDLE, log_of

LINKS = stubs.Links("/store/originals", None)


def stub_of(text, links=LINKS, in_full=False, **fields):
    piece = stubs.of_result((1, 0), Result(text), ToolResult(text=text, **fields), links)
    assert piece.originals == [text.encode()]
    return piece.stub(piece.gist, in_full)


def test_a_read_keeps_its_name_its_size_and_its_definitions():
    text = source("cart", 3)
    assert stub_of(text, tool="Read", path="shop/cart.py").splitlines() == [
        f"[ctxd: 12 lines of cart.py set aside: ctxd get {ref_of(text.encode())}]",
        *(f"{4 * n + 1}: def cart_{n}(cart, rate)" for n in range(3)),
    ]


def test_a_failure_keeps_its_cause_and_a_success_its_last_line():
    assert NEEDLE in stub_of(log_of(), tool="Bash", command="pytest", exit_code=1)
    assert NEEDLE in stub_of(log_of() + "1 failed in 2 s\n", tool="Bash", command="pytest | tee log")
    assert stub_of("." * 900 + "\n900 passed\n", tool="Bash", command="pytest").endswith("\n[…] 900 passed")


def test_a_search_keeps_its_files_and_lines():
    hits = "".join(f"shop/{name}.py:{line}:    total = round(total)\n" for name in "ab" for line in range(5, 60, 10))
    assert stub_of(hits, tool="Grep").splitlines()[1:] == [f"shop/{name}.py: 5 15 25 35 45 55" for name in "ab"]


def test_a_link_names_the_tool_of_a_model_with_no_shell_and_the_path_when_asked():
    text = source("cart")
    first = stub_of(text, stubs.Links("/store/originals", "ctxd_get"), True, tool="Read").splitlines()[0]
    assert f"ctxd_get {ref_of(text.encode())}" in first and f"/store/originals/{ref_of(text.encode())}" in first


def test_only_the_long_arguments_of_a_call_go_and_a_command_keeps_its_start():
    script = f"cat > shop/tax.py <<'EOF'\n{source('tax')}EOF"
    arguments = {"command": script, "timeout": 5, "edits": [{"old": "a", "new": source("fee")}]}
    piece = stubs.of_call((1, 0), Called(tool_call("1", "Bash", arguments)), LINKS)
    changed = piece.stub("", False)
    assert piece.originals == [script.encode(), source("fee").encode()]
    assert changed["command"].startswith("cat > shop/tax.py <<'EOF'\n") and changed["timeout"] == 5
    assert changed["edits"] == [
        {"old": "a", "new": f"[ctxd: 80 lines that you sent are set aside: ctxd get {ref_of(source('fee').encode())}]"}
    ]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", "# Totals\nLIMIT = 3\nclass Cart:\n    def add(self):\n        if x:\n", [2, 3, 4]),
        ("a.py", "   120→class Cart:\n   121→    x = 1\n   122\t    async def add(self):\n", [120, 122]),
        ("a.go", "type Cart struct {\n}\nfunc (c *Cart) Add() error {\n\tif ok(c) {\n", [1, 3]),
        (
            "a.ts",
            "export const rate = 2\nexport class Cart {\n  add(item: Item): void {\n    for (x of y) {\n",
            [1, 2, 3],
        ),
        ("a.rs", "pub(crate) struct Cart;\nimpl Cart {\n    pub fn add(&self) {\n        let x = 1;\n", [1, 2, 3]),
        ("a.c", "static int total(struct cart *c) {\n    while (c) {\n", [1]),
        ("PLAN.md", "# Plan\ntext\n## Steps\n```\ndef f():\n```\n", [1, 3]),
    ],
)
def test_definitions_are_found_on_their_own_lines(path, text, expected):
    assert [int(line.partition(":")[0]) for line in definitions(text, path, 1000).splitlines()] == expected


def test_with_little_room_definitions_lose_their_parameters_and_the_rest_are_counted():
    assert definitions(source("tax"), "tax.py", 30) == "1: def tax_0\n5: def tax_1\n(18 more)"


def test_what_follows_a_mark_at_the_start_of_a_result_is_not_lost():
    mark = LINKS.mark("40 lines", "0" * 20)
    text = f"{mark}\n{source('cart')}"
    first, second = stub_of(text, tool="Read").splitlines()
    assert first == mark and ref_of(text.encode()) in second
