"""What the model is given for each kind of output, small and large."""

import json
import re

import pytest

from ctxd.mcp.tools import TOOLS
from ctxd.retrieval.pointer import value_at
from ctxd.tiers.summaries import own_ref
from tests.harness import FIXTURES
from tests.tiers.summaries.reading import L1_BYTES, NAMES, REF, routine, shown

ANSWERS = {case["name"]: case for case in map(json.loads, (FIXTURES / "answers.jsonl").read_bytes().splitlines())}


def excerpted(text, *call, **given):
    result = shown(text, *call, **given)
    assert result.startswith("[ctxd: excerpt")
    assert len(result.encode()) < L1_BYTES
    return result


def nearest_above(result, line, heading):
    return re.findall(heading, result[: result.index(line)], re.MULTILINE)[-1]


@pytest.mark.parametrize("name", ANSWERS)
def test_a_reported_output_is_not_spoilt(name):
    case = ANSWERS[name]
    call = {"tool": case["tool"], "arguments": case["input"], "exit_code": case.get("exit_code")}
    result = shown(case["text"], request=case["request"], **call)
    assert [fact for fact in case["must_keep"] if fact not in result] == []
    assert result == case["text"] or not case.get("whole")


@pytest.mark.parametrize("command", ["git log --oneline -80", "pip list -v", "kubectl get pods", "make | tail -80"])
def test_a_small_answer_is_whole_however_routine_it_looks(command):
    assert shown(routine(200), command) == routine(200)


def test_a_small_log_loses_only_its_routine_and_only_if_that_pays():
    events = "".join(f"connected to {name} as {name[::-1]}, at last\n" for name in NAMES[:5])
    result = shown(routine(100) + events + routine(100, 100), "make")
    assert events in result
    assert len(result) < 1500
    assert shown(routine(50), "make") == routine(50)


@pytest.mark.parametrize("failures", [12, 60])
def test_a_failures_lines_stand_under_its_own_name(failures):
    def failure(name):
        source = "".join(f"        {step}_{name} = prepare({name!r}, {step!r})\n" for step in NAMES[:20])
        wanted = "x, " * 200
        diff = f">       assert got == want\nE       AssertionError: assert 'got-{name}' == '{wanted}'\n"
        return f"{'_' * 20} test_{name} {'_' * 20}\n\n    def test_{name}():\n{source}{diff}\nt.py:9: AssertionError\n"

    result = excerpted("=== FAILURES ===\n" + "".join(map(failure, NAMES[:failures])), "pytest", exit_code=1)
    kept = re.findall(r"got-(\w+)", result)
    assert len(kept) >= 12
    assert [nearest_above(result, f"got-{name}", r"^_+ test_(\w+)") for name in kept] == kept


@pytest.mark.parametrize(
    ("record", "heading"),
    [
        (
            "Name:  {}\nNode:  n{n}\nContainers:\n  app:\n    Image: {}:{n}\n    State:\n      Reason: {reason}\n\n",
            r"^Name: +(\w+)",
        ),
        (
            "Name:       {}\nImage:      {}\nRestarts:   {n}\nState:      Running\n  Reason:   {reason}\n\n",
            r"^Name: +(\w+)",
        ),
        (
            "- kind: Pod\n  metadata:\n    name: {}\n    uid: {}-{n}\n  status:\n    last:\n      reason: {reason}\n",
            r"name: (\w+)",
        ),
        (
            "---\nkind: Pod\nmetadata:\n  name: {}\n  uid: {}-{n}\nstatus:\n  phase: x\n  reason: {reason}\n",
            r"name: (\w+)",
        ),
        (
            "{}\nstarted {} on node {n} with the usual settings\nrestarts so far: {n}\nlast state: {reason}\n",
            r"^(\w+)$",
        ),
    ],
)
def test_an_alarm_stands_under_its_own_record(record, heading):
    names = [one + other for one in NAMES[:20] for other in NAMES[:20]]
    text = "".join(
        record.format(name, name, n=n, reason="OOMKilled" if n == 311 else "Done") for n, name in enumerate(names)
    )
    assert nearest_above(excerpted(text, "kubectl describe pods"), "OOMKilled", heading) == names[311]


@pytest.mark.parametrize("removals", [6, 140])
@pytest.mark.parametrize(
    ("command", "kept", "removed"),
    [
        (
            "terraform plan",
            '  # db.{0} will be created\n  + resource "db" "{0}" {{\n      + size = 1\n    }}\n',
            '  # db.{0} will be destroyed\n  - resource "db" "{0}" {{\n      - size = 1 -> null\n    }}\n',
        ),
        ("rsync -avn --delete a/ b/", "reports/2026/quarter/{0}.pdf\n", "deleting reports/2025/quarter/{0}.pdf\n"),
        ("./deploy", "deployment.apps/{0} unchanged (dry run)\n", "configmap/{0} pruned (dry run)\n"),
    ],
)
def test_each_removal_is_named(command, kept, removed, removals):
    text = "".join(
        removed.format(f"old-{name}") * (n < removals) + kept.format(name) * 6 for n, name in enumerate(NAMES)
    )
    result = excerpted(text, command)
    assert [name for name in NAMES[:removals] if f"old-{name}" not in result] == []


def test_a_plan_with_more_removals_than_fit_stays_whole():
    text = "".join(f"Would remove build/{one}/{other}.o\n" for one in NAMES[:10] for other in NAMES)
    assert shown(text, "git clean -nx") == text


def test_a_large_search_counts_every_file_and_keeps_the_odd_hit():
    hits = [f"src/{name}.go:{n}:\tjob.retries = {name}{n}\n" for name in NAMES for n in range(1, 93)]
    hits[7000] = f"src/{NAMES[7000 // 92]}.go:9:\tif job.retries > budget {{\n"
    result = excerpted("".join(hits), "grep -rn retries src")
    assert f"[{len(hits)} hits in {len(NAMES)} files: " in result
    assert all(f"src/{name}.go ×92" in result for name in NAMES)
    assert "if job.retries > budget" in result


def test_hits_are_not_drowned_by_notices():
    notices = [f"grep: build/{one}/{other}.pyc: binary file matches\n" for one in NAMES[:3] for other in NAMES]
    hits = [f"src/{name}.py:    label = {name}.__qualname__\n" for name in NAMES[:100]]
    assert hits[50] in excerpted("".join(notices + hits), "grep -r __qualname__ .")


def test_a_long_hit_is_clipped_around_its_match():
    filler = " ".join(NAMES) * 2
    text = "".join(f"docs/{name}.md:3:{filler} grace period is {name} days {filler}\n" for name in NAMES[:12])
    result = excerpted(text, "grep -rnE 'grace +period' docs")
    assert all(f"period is {name} days" in result for name in NAMES[:12])


def changed_file(name, changes):
    return f"diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n{changes}"


def test_a_removed_line_comes_with_its_replacement():
    changes = "".join(f" context\n-old({one}, FILE)\n+new({one}, FILE)\n" for one in NAMES[:40])
    text = "".join(changed_file(name, changes.replace("FILE", name)) for name in NAMES)
    result = excerpted(text, "git diff")
    assert re.findall(r"^-old(.*)", result, re.MULTILINE) == re.findall(r"^\+new(.*)", result, re.MULTILINE) != []
    assert all(f"{name} +40 -40" in result for name in NAMES)


@pytest.mark.parametrize("lines", [50_000, 260_000])
def test_a_huge_deletion_hides_no_later_file(lines):
    huge = changed_file("dump.sql", "-insert 1;\n" * lines)
    result = excerpted(huge + changed_file("auth.py", "-check = True\n+check = False\n") + huge, "git diff")
    assert all(part in result for part in (f"dump.sql +0 -{lines}", "auth.py +1 -1", "-check = True\n+check = False"))


def comment(n):
    user = {"login": NAMES[n % 5], "id": n % 5, "avatar_url": f"https://img.example.test/u/{n % 5}?v=4"}
    links = {f"{key}_url": f"https://api.example.test/repos/a/b/comments/{n}/{key}" for key in NAMES[:6]}
    body = f"Please rename {NAMES[n]} here, and say in the docs why {NAMES[-n]} may not be used in its place."
    return {"id": 9000 + n, "node_id": f"PRRC_kw{n:020x}", **links, "user": user, "path": "a.py", "body": body}


@pytest.mark.parametrize("wrap", [json.dumps, lambda value: json.dumps({"type": "text", "text": json.dumps(value)})])
def test_json_keeps_the_comments_and_the_cursor_and_drops_the_links(wrap):
    comments, cursor = list(map(comment, range(50))), "".join(NAMES) * 3
    result = excerpted(wrap({"comments": comments, "nextPageToken": cursor}), tool="mcp__github__list_comments")
    assert all(each["body"] in result and str(each["id"]) in result for each in comments)
    assert cursor in result
    assert result.count("api.example.test") < 10


def test_a_signed_link_keeps_its_middle():
    link = "https://files.example.test/report.zip?Signature=" + "".join(NAMES) * 2
    assert link in excerpted(
        f"{routine(400)}uploaded the report, which is now at {link} for a day\n{routine(400)}", "make"
    )


def test_a_json_test_report_keeps_its_assertion_messages():
    def test(suite, name):
        fails = name == suite
        messages = [f"expected {suite} to be 3\n" + "    at run (node_modules/a.js:1:1)\n" * 30] * fails
        return {"title": f"{name} works", "status": "failed" if fails else "passed", "failureMessages": messages}

    suites = [{"name": suite, "results": [test(suite, name) for name in NAMES[:60]]} for suite in NAMES[50:70]]
    result = excerpted(json.dumps({"suites": suites}), "jest --json", exit_code=1)
    assert all(f"expected {suite} to be 3" in result for suite in NAMES[50:60])


def test_a_stream_of_test_events_keeps_what_the_failed_test_printed():
    events = []
    for name in NAMES:
        printed = [f"=== RUN {name}\n", *(["    a_test.go:9: total = 11, want 12\n"] * (name == NAMES[99]))]
        events += [
            {"Action": "output", "Test": name, "Output": line} for line in printed * (1 if len(printed) > 1 else 9)
        ]
        events.append({"Action": "fail" if name == NAMES[99] else "pass", "Test": name})
    assert "total = 11, want 12" in excerpted("\n".join(map(json.dumps, events)), "go test -json", exit_code=1)


PAGE = "".join(f"The {one} team owns the service. It answers within a day, unless {one} is away.\n\n" for one in NAMES)
PAGE += "".join(f"When {one} fails, ask the owner of {one[::-1]} before you restart it.\n" for one in NAMES)


@pytest.mark.parametrize(
    ("text", "call"),
    [
        (PAGE, {"tool": "mcp__wiki__get_page"}),
        (json.dumps({"title": "Owners", "body": PAGE}), {"tool": "mcp__wiki__get_page"}),
        (PAGE, {"command": "curl -s wiki.example.test/owners"}),
        (routine(900), {"tool": "WebFetch", "arguments": {"url": "u", "prompt": "Which workers?"}}),
        (routine(900), {"tool": "Grep", "arguments": {"pattern": "a", "-A": 45}}),
        (changed_file("a.py", "".join(f"+{name} = 1\n" for name in NAMES * 20)), {"command": "hg export"}),
    ],
    ids=["page", "page in JSON", "curl", "web answer", "wide context", "diff"],
)
def test_a_document_or_a_read_stays_whole(text, call):
    assert len(text) > L1_BYTES
    assert shown(text, **call) == text


@pytest.mark.parametrize(
    "finding",
    [
        "src/{file}.py:{n}:5: {rule} `{name}` is not used anywhere in this module\n",
        "{rule} `{name}` is not used\n --> src/{file}.py:{n}:5\n  |\n{n} | import {name}\n  |        ^^^\n\n",
        "src/{file}.py({n},5): error {rule}: '{name}' is declared but its value is never read.\n",
    ],
)
def test_findings_are_counted_by_rule_and_by_file(finding):
    fields = (
        {"file": NAMES[n % 8], "n": n, "rule": "F401" if n % 4 else "E711", "name": NAMES[n % 99]} for n in range(400)
    )
    result = excerpted("".join(finding.format(**each) for each in fields), "lint", exit_code=1)
    assert "[400 findings, by rule: F401 ×300, E711 ×100]" in result
    assert all(f"src/{name}.py ×50" in result for name in NAMES[:8])
    for first, name in enumerate(NAMES[:8]):
        lines = " ".join(map(str, range(first, 400, 8)))
        assert f"[lines of src/{name}.py: {'F401' if first % 4 else 'E711'} on {lines}]" in result


def test_what_is_left_out_of_a_jobs_one_huge_line_is_named_by_its_bytes():
    objects = " ".join(f"build/{name}_{n}.o" for n in range(20) for name in NAMES)
    result = excerpted(f"cc {objects} ld: error: undefined symbol: frob {objects}\n", "make")
    assert "undefined symbol: frob" in result
    assert "[… bytes " in result
    assert " --bytes A:B " in result


@pytest.mark.parametrize("request_", ["Which version of mutv-kow do we have?", "mutv-kow의 버전은?"])
@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("{}  1.{}\n", "pip list"),
        ("./pkg/{}/v{}.py\n", "find ."),
        ('{{"name":"{}","v":{}}}\n', "jq -c ."),
        ("built {} in {} ms\n", "make"),
    ],
)
def test_the_line_that_the_request_names_is_kept(line, command, request_):
    names = [f"{one}v-{other}" for one in NAMES[60:100] for other in NAMES[:80]]
    text = "".join(line.format(name, n % 7) for n, name in enumerate(names))
    wanted = names[2000]
    assert wanted in excerpted(text, command, request=request_.replace("mutv-kow", wanted))
    assert wanted not in excerpted(text, command)


def test_lossless_folds_at_any_size_and_leaves_the_rest_whole():
    config, records = b"[tiers]\nlossless = true", json.dumps(list(map(comment, range(100))))
    assert shown(records, "gh api x", config=config).startswith("[ctxd: folded")
    assert shown(routine(5000), "make", config=config) == routine(5000)


def test_a_rule_forces_an_excerpt_even_of_a_small_answer():
    assert excerpted(routine(200), "pip list", config=b'[commands."pip*"]\ntier = "L1"')


def test_more_room_gives_a_longer_excerpt_and_at_last_the_whole():
    text = "".join(f"./pkg/{one}/{other}.py\n" for one in NAMES[:20] for other in NAMES)
    sizes = [len(shown(text, "find .", room=room)) for room in (1, 8)]
    assert sizes[0] < L1_BYTES
    assert sizes[1] == len(text)


@pytest.mark.parametrize(
    ("text", "part"), [(routine(900), "lines"), (routine(4000).replace("\n", "; "), "bytes")], ids=["lines", "bytes"]
)
def test_a_model_with_no_shell_is_told_of_its_tool_and_of_arguments_that_it_takes(text, part):
    footer = excerpted(text, "node serve.js", link_tool="ctxd_get").splitlines()[-1]
    assert f"call ctxd_get with ref={REF} and {part}=A:B or grep=RE" in footer
    assert set(re.findall(r"(\w+)=", footer)) <= set(TOOLS["ctxd_get"]["inputSchema"]["properties"])
    assert "ctxd get" not in footer


@pytest.mark.parametrize(
    "text", [routine(900), json.dumps(list(map(comment, range(9))), indent=2)], ids=["log", "JSON"]
)
def test_a_replacement_is_known_again_and_left_alone(text):
    once = shown(text, "./job")
    assert (own_ref(once), own_ref(text)) == (REF, None)
    assert shown(once, "./job", config=b'[tools.bash]\ntier = "L2"') == once


FAILED_TESTS = {
    "pytest": "{rule} test_{name} {rule}\n\n{noise}>       assert total({name}) == want\nE       assert 1 == {want}\n\n"
    "tests/cart.py:{line}: AssertionError\n",
    "jest": "  ● {name}\n\n    expect(received).toEqual(expected)\n\n    - Expected  - 1\n    + Received  + 1\n\n"
    "    -   {want},\n    +   1,\n{noise}\n      at Object.toEqual (tests/cart.js:{line}:5)\n\n",
    "tap": "not ok 7 {name}\n  ---\n    expected: |-\n      {want}\n    actual: |-\n      1\n"
    "    at: Test.run (tests/cart.js:{line}:5)\n    stack: |-\n      Error: {name}\n{noise}  ...\n",
    "cargo": "---- {name} stdout ----\n{noise}thread 'a' panicked at tests/cart.rs:{line}:5:\nassertion failed\n"
    "  left: 1\n right: {want}\n\n",
    "go": "=== RUN   TestA\n--- PASS: TestA (0.00s)\n" * 9
    + "=== RUN   {name}\n    cart.go:{line}: got 1, want {want}\n--- FAIL: {name} (0.00s)\n",
}


@pytest.mark.parametrize("failures", [8, 30])
@pytest.mark.parametrize("runner", FAILED_TESTS)
def test_every_failed_test_keeps_its_values_and_its_place(runner, failures):
    noise = "".join(f"        prepare({name!r}, with_all_the_defaults)\n" for name in NAMES[-12:])
    cases = [{"name": name, "want": 7000 + n, "line": 500 + n} for n, name in enumerate(NAMES[:failures])]
    text = "".join(FAILED_TESTS[runner].format(noise=noise, rule="_" * 20, **case) for case in cases)
    result = shown(text, "make test", exit_code=1)
    assert [case for case in cases if not all(str(fact) in result for fact in case.values())] == []


def test_the_parameters_of_one_test_do_not_crowd_out_the_other_tests():
    names = [*(f"test_url[{name}{'x' * 70}]" for name in NAMES[:90]), *(f"test_{name}" for name in NAMES[:12])]
    text = "".join(f"_ {name} _\n\nE   assert 'got {name}' == ''\n\nt.py:9: AssertionError\n" for name in names)
    result = excerpted(text, "pytest", exit_code=1)
    assert "[failed: test_url[…] ×90, test_gis," in result
    assert all(nearest_above(result, f"'got {name}'", r"^_ (\S+)") == name for name in names[-12:])


def test_the_record_that_the_request_names_comes_with_its_comments_and_its_link():
    def issue(n):
        comments = [{"author": name, "body": f"{name} on {n}: " + "please look again " * 9} for name in NAMES[:3]]
        link = f"https://s3.test/{n}?Signature={'ab' * 60}"
        return {"key": f"SHOP-{n}", "description": f"{n} " + "words " * 90, "comments": comments, "file": link}

    result = excerpted(json.dumps(list(map(issue, range(200)))), tool="jira_search", request="What about SHOP-150?")
    assert all(part in result for part in (issue(150)["file"], *(each["body"] for each in issue(150)["comments"])))


def test_a_key_that_is_a_path_stays_whole():
    packages = {f"node_modules/{name}": {"version": f"1.{n}", "hash": name * 40} for n, name in enumerate(NAMES)}
    text = json.dumps({"": {"version": "0"}} | packages)
    assert f'"node_modules/{NAMES[70]}"|"1.70"' in excerpted(text, "jq .")
    assert value_at(text.encode(), f"/node_modules/{NAMES[70]}/version") == b'"1.70"\n'


def test_a_message_in_json_outlasts_its_stack():
    def test(name):
        message = f"Error: expect(received).toEqual(expected)\n\n- Expected - 1\n+ Received + 1\n\n- {name}_wanted\n"
        message += "    at run (cart.js:7:1)" + "\n    at next (node_modules/a.js:1:1)" * 30
        return {"title": name, "status": "failed", "failureMessages": [message]}

    result = excerpted(json.dumps({"results": list(map(test, NAMES[:25]))}), "jest --json", exit_code=1)
    assert all(f"{name}_wanted" in result for name in NAMES[:25])


def test_a_file_with_many_hits_hides_none_of_the_few_in_another():
    many = "".join(
        f"tests/all.js:{n}: check(parse('{name}', {{ allowDots: true }}));\n" for n, name in enumerate(NAMES * 4)
    )
    few = "".join(
        f"lib/parse.js:{n}: check(parse('{name}', {{ allowDots: true }}));\n" for n, name in enumerate(NAMES[:9])
    )
    assert few in excerpted(many + few, "rg -n allowDots")


def test_the_findings_of_the_file_or_the_rule_that_the_request_names_are_kept():
    def finding(file, n):
        message = "F401 `os` imported but unused" if n == 77 else f"E501 `{NAMES[n]}` is too long"
        return f"src/{file}.py:{n}:5: {message}\n"

    text = "".join(finding(file, n) for file in NAMES[:20] for n in range(120))
    result = excerpted(text, "ruff check", request=f"Tidy {NAMES[15]}.py", exit_code=1)
    assert f"[lines of src/{NAMES[15]}.py: E501 on 0 1 2 " in result
    assert " 118 119, F401 on 77]" in result
    result = excerpted(text, "ruff check", request="Remove the unused imports", exit_code=1)
    assert all(finding(file, 77) in result for file in NAMES[:20])


def test_the_changes_of_the_file_that_the_request_names_are_kept():
    changes = "".join(f" context\n-old({one}, FILE)\n+new({one}, FILE)\n" for one in NAMES[:40])
    text = "".join(changed_file(f"{name}.py", changes.replace("FILE", name)) for name in NAMES)
    assert changes.replace("FILE", NAMES[99]) in excerpted(text, "git diff", request=f"Review {NAMES[99]}.py")


def test_a_listing_names_every_file_if_the_names_alone_fit():
    text = "".join(f"packages/shop/src/{folder}/{name}.ts\n" for folder in NAMES[:5] for name in NAMES)
    names = ", ".join(f"{name}.ts" for name in NAMES)
    assert f"packages/shop/src/{NAMES[4]}/{{{names}}}" in excerpted(text, "find packages")


def test_a_list_of_tests_counts_every_file():
    text = "".join(f"tests/test_{file}.py::test_{name}\n" for file in NAMES[:30] for name in NAMES)
    result = excerpted(text, "pytest --collect-only -q")
    assert all(f"tests/test_{file}.py ×{len(NAMES)}" in result for file in NAMES[:30])


def test_each_removal_in_a_json_plan_is_named():
    changes = [
        {"address": f"db.{one}_{other}", "change": {"actions": ["create" if other != "gis" else "delete"]}}
        for one in NAMES
        for other in NAMES[:9]
    ]
    result = excerpted(json.dumps({"resource_changes": changes}), "terraform show -json plan")
    assert [name for name in NAMES if f"db.{name}_gis" not in result] == []


@pytest.mark.parametrize(
    "record", ["Id: {0}\nNote: {0}-note\nFrom: {0}@a.test\n\n", "- id: {0}\n  note: {0}-note\n  from: {0}@a.test\n"]
)
def test_a_match_brings_the_other_fields_of_its_record(record):
    text = "".join(record.format(one + other) for one in NAMES[:50] for other in NAMES[:40])
    wanted = NAMES[12] + NAMES[30]
    assert f"{wanted}-note" in excerpted(text, tool="mail_search", request=f"What did {wanted}@a.test say?")


def test_a_name_of_two_letters_is_looked_for():
    names = sorted([*(one + other for one in NAMES[:30] for other in NAMES[:50]), "jq"])
    assert "\njq 1.6\n" in excerpted("".join(f"{name} 1.6\n" for name in names), "pip list", request="Is jq there?")


def test_a_name_is_found_among_the_many_that_start_with_it():
    names = sorted(
        [*(one + other for one in NAMES[:30] for other in NAMES[:50]), "lib", *(f"lib-{n}" for n in NAMES[:30])]
    )
    assert "\nlib 1.6\n" in excerpted("".join(f"{name} 1.6\n" for name in names), "pip list", request="Is lib there?")


def test_an_answer_shows_its_outline_before_its_details():
    stat = "".join(f" src/{name}.py | 12 ++--\n" for name in NAMES[:30])
    result = excerpted(
        "".join(f"{n:07x} Mend {name}\n{stat}" for n, name in enumerate(NAMES[:60])), "git log --oneline --stat"
    )
    assert all(f"Mend {name}" in result for name in NAMES[:60])
