"""One suite over the outputs of real tools."""

import os
import statistics
import subprocess
import sys

import pytest

from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries import bytes_outside_summaries, excerpt
from tests.bench.cases import load_cases
from tests.harness import FIXTURES, ROOT
from tests.tiers.summaries.reading import assert_quotes, shown, summary_of

CASES = {case.name: case for folder in ("outputs", "more-outputs") for case in load_cases(FIXTURES / folder)}


def as_shown(case):
    return shown(case.text, case.command, tool=case.tool, exit_code=case.exit_code)


def summarised(case):
    return summary_of(case.text, tool=case.tool, command=case.command, exit_code=case.exit_code)


@pytest.mark.parametrize("name", CASES)
def test_keeps_the_needed_facts(name):
    assert CASES[name].missed(as_shown(CASES[name])) == []


@pytest.mark.parametrize("name", CASES)
def test_quotes_the_original_and_accounts_for_the_rest(name):
    summary = summarised(CASES[name])
    assert len(summary.encode()) < len(CASES[name].text.encode())
    assert bytes_outside_summaries(summary) == 0
    if "--pointer" not in summary.splitlines()[-1]:
        assert_quotes(summary, CASES[name].text)


def test_saves_half_on_average():
    sizes = [(len(as_shown(case).encode()), len(case.text.encode())) for case in CASES.values()]
    assert statistics.mean(1 - after / before for after, before in sizes) >= 0.5


@pytest.mark.parametrize("name", ["jest-verbose.txt", "make-gcc.txt", "shipments.csv", "json-orders.json"])
def test_a_bom_and_crlf_lose_no_fact(name):
    case = CASES[name]
    saved = "\ufeff" + case.text.replace("\n", "\r\n")
    assert case.missed(summary_of(saved, exit_code=case.exit_code)) == []


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.exit_code and name != "vitest.json"])
def test_a_failure_is_found_without_its_exit_code(name):
    case = CASES[name]
    assert len(case.missed(summary_of(case.text))) <= len(case.facts) // 3


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("make-gcc.txt", "has no member named"),
        ("gxx-templates.txt", "no match for"),
        ("cargo-test.txt", "panicked at"),
        ("valgrind.txt", "Invalid read"),
        ("pip-build.txt", "sonar/ping.h"),
        ("pytest-import.txt", "No module named"),
        ("cmake-link.txt", "tide_height"),
        ("javac-zh.txt", "找不到符号"),
    ],
)
def test_a_small_excerpt_gives_the_cause(name, cause):
    assert cause in excerpt(CASES[name].text, 250, Focus(failed=True))


def test_is_the_same_in_every_process():
    script = "from tests.tiers.summaries.test_cases import *\nfor case in CASES.values(): print(ascii(as_shown(case)))"
    runs = {
        subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(runs) == 1
