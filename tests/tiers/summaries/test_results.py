"""Answers that a build or test tool prints are data, and what surrounds them is still routine."""

import re

import pytest

from tests.bench.cases import flatten
from tests.tiers.summaries.printed import PRINTED, hits, manifests, names, passes, tree
from tests.tiers.summaries.reading import L1_BYTES, assert_quotes, shown


@pytest.mark.parametrize("name", PRINTED)
def test_the_answer_is_shown(name):
    command, text, needed, exit_code = PRINTED[name]
    result = shown(text, command, exit_code=exit_code)
    assert [part for part in needed if flatten(part) not in flatten(result)] == []
    assert result == text or len(result.encode()) < L1_BYTES
    assert len(re.findall("PASSED|✓ src|Downloading|transforming|Progress", result)) < 10
    if "--lines A:B" in result:
        assert_quotes(result, text)


@pytest.mark.parametrize(
    "line",
    [
        "  CC      src/{}.o",
        "[ 12%] Building C object src/{}.o",
        "gcc -O2 -c src/{0}.c -o build/{0}.o",
        "copying src/{}.py -> build/lib",
        "Installing {} 1.2.3",
        "> Task :{}:compileJava UP-TO-DATE",
        "Downloaded from central: https://repo.example.test/{}.jar (12 kB at 40 kB/s)",
        "aws_queue.{}: Refreshing state... [id=7]",
        "ok  \texample.test/{}\t0.012s",
        "    ✓ {} works (12 ms)",
        "[INFO] Tests run: 5, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 0.012 s - in shop.{}",
        "[INFO] Running shop.{}",
        "[info] [main] Copying {}.txt",
        "Test Case '-[Shop {}]' passed (0.001 seconds).",
        "ShopTest#test_{} = 0.01 s = .",
        "  * test {} (0.2ms) [L#3]",
        "t/{}.t ........ ok",
        "?   \texample.test/{}\t[no test files]",
        "x86_64-linux-gnu-gcc -fPIC -c src/{0}.c -o build/{0}.o",
        "-- Up-to-date: /usr/include/{}.h",
        "    lets the user open {}",
        "2026-01-05 10:00:03 GET /{} 200 12ms",
    ],
)
def test_progress_is_routine_though_each_line_has_a_name(line):
    text = "".join(line.format(f"{one}_{other}") + "\n" for one in names(24) for other in names(24))
    assert len(shown(text, "make")) < 3500


@pytest.mark.parametrize("count", [8, 24])
def test_passed_tests_that_line_up_are_no_table(count):
    rows = "".join(f" ✓ src/{one}/{other}.test.ts  (5 tests) 3ms\n" for one in names(count) for other in names(24))
    assert len(shown(f" RUN  v1.6.0 /app\n\n{rows}\n Test Files  all passed\n", "npx vitest run")) < 1000


def test_a_test_has_passed_however_many_dots_lead_to_its_ok():
    text = "".join(f"{f't/{one}/{other}.t ':.<40} ok\n" for one in names(12) for other in names(24))
    assert len(shown(f"{text}All tests successful.\n", "prove -r t")) < 1000


def test_a_download_meter_is_no_table():
    text = "".join(f"{n * 50:7}K {'.......... ' * 5}{n // 3:3}%  1.{n % 9}M  {n % 7}s\n" for n in range(280))
    assert len(shown(text, "make fetch")) < 3500


@pytest.mark.parametrize(
    ("command", "line"),
    [("grep charge cart.py", "total = charge(order, {})"), ("git log --oneline", "3f2a9c1 Mend {}"), ("ls", "{}.py")],
)
def test_any_answer_just_over_the_limit_keeps_its_lines(command, line):
    lines = [line.format(f"{one}_{other}") + "\n" for one in names(24) for other in names(24)]
    text = "".join(lines[: 11_000 // len(lines[99])])
    assert len(text) > L1_BYTES and shown(text, command) == text


def test_the_echo_of_a_script_makes_no_job_of_many_steps():
    _, text, needed, exit_code = PRINTED["pytest-cov under its threshold"]
    result = shown(f"yarn run v1.22.22\n$ pytest --cov\n{text}", "yarn test", exit_code=exit_code)
    assert all(part in result for part in needed)


def test_a_failed_job_of_many_steps_spends_no_room_on_its_tables():
    text = (
        f"start\n$ npm ci\n$ npm run build\n{PRINTED['bundle sizes'].text}$ npm test\n{passes()}Error: no space left\n"
    )
    result = shown(text, "./ci", exit_code=1)
    assert "no space left" in result and len(result) < 4000


@pytest.mark.parametrize("count", range(130, 288, 12))
def test_hits_are_left_out_only_for_a_real_saving_and_then_the_room_is_used(count):
    command, text, _, _ = hits(count)
    result = shown(text, command)
    assert result == text or 0.9 * L1_BYTES < len(result.encode()) <= 0.7 * len(text)


def test_a_conflict_stands_under_the_package_that_brings_it():
    command, text, needed, _ = PRINTED["gradle tree"]
    result = shown(text, command)
    for line in needed:
        parent = re.findall(r"(?m)^\+--- org.shop:(\w+)", result[: result.index(line)])[-1]
        assert f":{parent}_io:" in line


def test_versions_that_were_pinned_do_not_crowd_out_conflicts():
    pinned = "(org:{}:jar:{}:compile - version managed from 1.0.0; omitted for duplicate)"
    conflict = "(org:{}:jar:{}:compile - omitted for conflict with 2.4.0)"
    command, text, needed, _ = tree("mvn dependency:tree -Dverbose", ("+- ", "|  "), pinned, conflict, "[INFO] ")
    result = shown(text, command)
    assert [line for line in needed if line not in result] == []


def test_conflicts_too_many_to_quote_are_listed():
    command, text, _, _ = tree("gradle dependencies", ("+--- ", "|    "), "org:{}:{} -> 3.1", "org:{}:{} -> 3.1")
    assert "org:cart_api 1.2.0 3.1, org:cart_api_core 2.0.1 3.1, " in shown(text, command)


def test_a_graph_of_modules_is_an_answer_and_gets_the_room():
    text = "".join(f"shop.test/{one}@v1.2.0 shop.test/{other}@v1.0.0\n" for one in names(24) for other in names(24))
    assert len(shown(text, "go mod graph")) > 0.9 * L1_BYTES


def test_resources_too_many_to_quote_are_listed():
    command, text, _, _ = manifests("kustomize build")
    result = shown("".join(text.replace("shop-", f"{site}-") for site in ("eu", "us", "jp", "br")), command)
    assert "[144 names: Service/eu-cart-service, " in result and "Job/br-coupon-job]" in result
