"""What stands for a text that was set aside."""

import json

import pytest

from ctxd.apis import RESPONSES
from ctxd.cuts import marks, stubs
from ctxd.cuts.definitions import definitions
from ctxd.events import ToolResult
from ctxd.formats.calls import tool_call
from ctxd.history import Called, Result
from ctxd.refs import ref_of
from ctxd.transcript.drafts import links_in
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


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"tool": "read", "path": "cart.py", "input": {"offset": 200}}, "200: "),
        ({"command": "cd shop && cat cart.py"}, "1: "),
        ({"command": "head -n 40 cart.py"}, "1: "),
        ({"command": "sed -n '120,180p' cart.py"}, "120: "),
        ({"command": "sed -n '1,20p;90,99p' cart.py"}, ""),
        ({"command": "cat src/*.py"}, ""),
        ({"command": "cat src/{cart,tax}.py"}, ""),
        ({"command": "cat cart.py tax.py"}, ""),
        ({"command": "cat cart.py | tail -40"}, ""),
    ],
)
def test_a_definition_has_its_line_in_the_file_or_none(fields, place):
    assert stub_of(source("cart", 3), **{"tool": "Bash"} | fields).splitlines()[1] == f"{place}def cart_0(cart, rate)"


def test_a_failure_keeps_its_cause_and_a_success_its_last_line():
    assert NEEDLE in stub_of(log_of(), tool="Bash", command="pytest", exit_code=1)
    assert NEEDLE in stub_of(log_of() + "1 failed in 2 s\n", tool="Bash", command="pytest | tee log")
    assert stub_of("." * 900 + "\n900 passed\n", tool="Bash", command="pytest").endswith("\n[…] 900 passed")


def test_a_diff_keeps_its_files():
    hunk = "@@ -1,2 +1,3 @@\n def total(cart):\n-    return 1\n+    fee = 2\n+    return fee\n"
    diffs = (f"diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n{hunk * 3}" for name in ("a.py", "docs/b.md"))
    stub = stub_of("".join(diffs) + "# Notes\n- no part of it\n", tool="Bash", command="git diff; cat NOTES.md")
    assert stub.splitlines()[1:] == ["a.py: +6 -3", "docs/b.md: +6 -3"]


def test_a_search_keeps_its_files_and_lines():
    hits = "".join(f"shop/{name}.py:{line}:    total = round(total)\n" for name in "ab" for line in range(5, 60, 10))
    assert stub_of(hits, tool="Grep").splitlines()[1:] == [f"shop/{name}.py: 5 15 25 35 45 55" for name in "ab"]


def test_a_link_names_the_tool_of_a_model_with_no_shell_and_the_path_when_asked():
    text = source("cart")
    first = stub_of(text, stubs.Links("/store/originals", "ctxd_get"), True, tool="Read").splitlines()[0]
    assert f"ctxd_get {ref_of(text.encode())}" in first and f"/store/originals/{ref_of(text.encode())}" in first


DOTS = "tests/test_cart.py ....................\n" * 30
TABLE = "".join(f"shop/module{n}.py    {n}    0    100%\n" for n in range(150))


@pytest.mark.parametrize(
    ("text", "fields", "verdict"),
    [
        (f"{DOTS}==== 600 passed in 3s ====\n", {"command": "pytest"}, "600 passed in 3s"),
        (f"{DOTS}2 failed, 598 passed in 3s\n", {"command": "pytest | tail -40"}, "2 failed, 598 passed in 3s"),
        (f"{DOTS}Tests: 4 passed, 4 total\nRan all suites.\n", {"command": "npm test"}, "Tests: 4 passed, 4 total"),
        (f"{DOTS}600 passed\n{TABLE}", {"command": "pytest; coverage report"}, "600 passed"),
        (f"{DOTS}600 passed\n", {"command": "cat cart.py && pytest"}, "600 passed"),
        (f"{DOTS}600 passed\nToo little is covered\n", {"command": "pytest", "exit_code": 2}, "exit 2: 600 passed"),
        (f"{DOTS}Found 3 errors.\n", {"command": "ruff check", "exit_code": 1}, "Found 3 errors."),
        (f"{DOTS} FAIL  cart.ts > adds\nat cart.ts:3\n---[1/1]-\n", {"command": "npm test"}, "FAIL cart.ts > adds"),
        (f"{DOTS}alles gut\n", {"command": "make test"}, "alles gut"),
        (f"{DOTS}600 passed\n", {"tool": "run_suite"}, "600 passed"),
    ],
)
def test_every_stub_of_a_check_keeps_its_verdict_through_later_cuts(text, fields, verdict):
    fields = {"tool": "Bash"} | fields
    for _ in range(3):
        piece = stubs.of_result((1, 0), Result(text), ToolResult(text=text, **fields), LINKS)
        assert piece.stub("", False).splitlines()[1] == f"[…] {verdict}"
        assert piece.stub(piece.gist, False).splitlines()[1] == f"[…] {verdict}"
        text = f"{piece.stub('', True)}\n{DOTS}"


@pytest.mark.parametrize(
    ("before", "last", "verdict"),
    [("", "== 1 failed, 9 passed ==\nDone.", "1 failed, 9 passed"), ("Exit code 3\n", "kaputt", NEEDLE)],
)
def test_the_verdict_of_an_output_that_was_shortened_on_arrival_is_kept(ctxd, before, last, verdict):
    text = f"{log_of()}{last}\n"
    summary = before + ctxd.submit(ToolResult(text=text, tool="Bash", command="pytest"), "s").replacement
    piece = stubs.of_result((1, 0), Result(summary), ToolResult(text=summary, tool="Bash", command="pytest"), LINKS)
    assert piece.stub("", False).splitlines()[1:] == [f"[…] {verdict}"]


@pytest.mark.parametrize(("command", "last"), [("pytest -v", "900 passed in 9s"), ("make", "Built target shop")])
def test_the_stub_of_an_excerpt_quotes_the_output_and_never_the_excerpts_link(ctxd, command, last):
    text = "".join(f"tests/test_cart.py::test_{n} PASSED\n" for n in range(900)) + f"{last}\n"
    summary = ctxd.submit(ToolResult(text=text, tool="Bash", command=command), "s").replacement
    assert stub_of(summary, tool="Bash", command=command).splitlines()[1:] == [f"[…] {last}"]


@pytest.mark.parametrize(
    "fields", [{"tool": "Read", "path": "notes.txt"}, {"tool": "Bash", "command": "cat notes.txt"}]
)
def test_a_file_has_no_verdict(fields):
    text = f"{DOTS}600 passed\n"
    assert "\n" not in stubs.of_result((1, 0), Result(text), ToolResult(text=text, **fields), LINKS).stub("", False)


def mark_of(name, text):
    lines = len(text.splitlines())
    return f"[ctxd: {name} ({lines} lines) was sent in full, and later set aside: ctxd get {ref_of(text.encode())}]"


def test_long_arguments_leave_with_their_keys_and_any_gist_is_shown():
    old, new = source("fee", 5), source("fee")
    arguments = {"file_path": "fee.py", "edits": [{"old": old, "new": "a"}, {"old": "b", "new": new}]}
    piece = stubs.of_call((1, 0), Called(tool_call("1", "MultiEdit", arguments)), LINKS)
    assert piece.originals == [old.encode(), new.encode()]
    assert piece.stub("A gist", False) == {
        "file_path": "fee.py",
        "edits": [{"new": "a"}, {"old": "b"}],
        "ctxd_removed": f"{mark_of('edits.0.old', old)}\n{mark_of('edits.1.new', new)}\nA gist",
    }


SCRIPT = f"cat > shop/tax.py <<'EOF'\n{source('tax')}EOF"
PATCH = f"*** Begin Patch\n*** Add File: tax.py\n+{source('tax')}*** Delete File: old.py\n*** End Patch"


@pytest.mark.parametrize("command", [SCRIPT, ["bash", "-lc", SCRIPT]])
def test_no_half_of_a_command_is_left_to_run_and_its_start_can_still_be_read(command):
    changed = stubs.of_call((1, 0), Called(tool_call("1", "Bash", {"command": command})), LINKS).stub("", False)
    assert "tax.py" not in str(changed.get("command"))
    assert tool_call("1", "Bash", changed).command.startswith("cat > shop/tax.py <<'EOF'\n")


def test_the_stub_of_a_script_names_the_files_that_it_wrote():
    command = f"{SCRIPT}\npython - <<'EOF'\nPath('shop/cart.py').write_text('')\nEOF"
    changed = stubs.of_call((1, 0), Called(tool_call("1", "Bash", {"command": command})), LINKS).stub("", False)
    assert changed["ctxd_removed"].splitlines()[1:] == ["It writes to: shop/tax.py shop/cart.py"]


def sent_back(item):
    """The item with its stub, and the call that is read from it by a caller that keeps the cut."""
    (part,) = RESPONSES.read(item).parts
    piece = stubs.of_call((1, 0), part, LINKS)
    written = RESPONSES.write(item, {0: piece.stub(piece.gist, False)})
    (again,) = RESPONSES.read(written).parts
    links = (marks.Link(ref_of(piece.originals[0])),)
    assert marks.in_part(part, "assistant", piece.stub("", True)) == marks.in_part(again, "assistant") == links
    assert stubs.of_call((1, 0), again, LINKS) is None
    return written, again.call


def test_a_free_text_becomes_neither_patch_nor_script_and_still_says_what_it_did():
    item = {"type": "custom_tool_call", "call_id": "1"}
    written, call = sent_back(item | {"name": "apply_patch", "input": PATCH})
    assert "***" not in written["input"] and (call.path, call.patched) == ("tax.py", ("tax.py", "old.py"))
    script = f"await tools.exec_command({{cmd: {json.dumps(SCRIPT)}}})"
    written, call = sent_back(item | {"name": "exec", "input": script})
    assert written["input"].startswith('{"ctxd_removed": ') and call.command.startswith("cat > shop/tax.py")


def test_an_operation_whose_keys_the_api_checks_keeps_them():
    operation = {"type": "create_file", "path": "tax.py", "diff": source("tax")}
    written, call = sent_back({"type": "apply_patch_call", "call_id": "1", "operation": operation})
    assert written["operation"].keys() == operation.keys() and call.path == "tax.py"
    assert written["operation"]["diff"].startswith(mark_of("diff", source("tax")))


def test_arguments_that_the_server_decrypts_stay():
    item = {"type": "function_call", "call_id": "1", "name": "spawn", "arguments": json.dumps({"task": "x" * 900})}
    (part,) = RESPONSES.read(item | {"encrypted_function_args": ["task"]}).parts
    assert stubs.of_call((1, 0), part, LINKS) is None


def test_the_links_of_calls_in_both_forms_are_found_in_a_history_and_in_a_transcript():
    older = {"content": f"[ctxd: 80 lines that you sent are set aside: ctxd get {'0' * 20}]"}
    newer = {"ctxd_removed": mark_of("content", source("fee"))}
    for arguments, ref in ((older, "0" * 20), (newer, ref_of(source("fee").encode()))):
        assert marks.in_part(Called(tool_call("1", "Write", arguments)), "assistant") == (marks.Link(ref),)
        ((key, text),) = arguments.items()
        assert [*links_in(f"#\n\n=== turn 2: call of Write\n{key}: {text}\n")] == [marks.Link(ref)]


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
        ("cat cart.py; head PLAN.md", "class Cart:\n    pass\n# Plan\n", [1, 3]),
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
