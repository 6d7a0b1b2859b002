import pytest

from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries.alarms import TROUBLE, find_alarms
from ctxd.tiers.summaries.output import read_lines
from tests.tiers.summaries.reading import assert_quotes, body, routine, summary_of


def alarms(text):
    return find_alarms(read_lines(text.encode(), Focus(failed=True)))


@pytest.mark.parametrize(
    "line",
    [
        "TypeError: null is not an object",
        "ERROR: 0 rows were written",
        "Tests: 3 failed, 0 errors",
        "not ok 4 - rounds up",
        "PASSWORD rejected",
        'level=error msg="no route"',
        "java.lang.NullPointerException",
        "결제 승인 실패",
        "无法连接数据库",
        "ファイルが見つかりません",
    ],
)
def test_trouble_is_an_alarm(line):
    assert alarms(line)[0] >= TROUBLE


@pytest.mark.parametrize(
    "line",
    [
        "tests/test_error_page.py::test_failed_login PASSED",
        "  ✓ reports an error when the upload failed",
        "Tests run: 9, Failures: 0, Errors: 0",
        '{"level": "info", "error": null}',
        "GET /static/error.css",
        "cc -Werror -c fail.c",
        '  echo "error: no token"',
        "検証完了、エラー 0 件",
    ],
)
def test_talk_of_trouble_is_none(line):
    assert alarms(line) == {}


@pytest.mark.parametrize("form", ["errors={}", "{} errors", '"errors":{}', 'errors="{}"', "실패 {}건"])
def test_a_count_that_is_not_zero_stands_out_from_those_that_are(form):
    assert list(alarms("".join(f"batch done, {form.format(3 if n == 20 else 0)}\n" for n in range(40)))) == [20]


def test_a_rare_line_is_kept_though_no_word_marks_it():
    assert "switched to the standby\n" in summary_of(routine(400) + "switched to the standby\n" + routine(400))


def test_an_outlying_number_is_kept():
    assert " in 91000 ms" in summary_of(routine(400) + "worker 3 handled request 400 in 91000 ms\n" + routine(400, 401))


def test_repeats_are_counted():
    summary = summary_of("".join(f"job {n}: error: unknown type name\n" for n in range(200)), exit_code=1)
    assert f"[+{200 - summary.count('unknown type name')} similar]" in summary


def test_the_lines_before_an_exit_and_its_command_are_kept():
    text = f"start\n$ ./check-style\n{routine(300)}src/tide.js needs formatting\nProcess exited with 1\n{routine(300)}"
    assert {"$ ./check-style", "src/tide.js needs formatting"} <= set(body(summary_of(text, exit_code=1)))


@pytest.mark.parametrize(
    "prefix", ["2026-04-23T07:54:32.3475259Z ", "build\tRun tests\t2026-04-23T07:54:32.3475259Z ", "\x1b[1m"]
)
def test_a_ci_prefix_is_dropped(prefix):
    lines = (routine(200) + "error: no space left\n" + routine(200)).splitlines(keepends=True)
    assert "error: no space left" in body(summary_of(prefix + prefix.join(lines), exit_code=1))


def test_a_redrawn_line_shows_its_last_state_unless_that_hides_a_failure():
    text = f"10%\r50%\rdone\n{routine(200)}20%\rerror: link lost\r100%\n{routine(200)}"
    summary = summary_of(text)
    assert {"done", "error: link lost"} <= set(body(summary))
    assert_quotes(summary, text)


def test_lines_that_end_in_cr_alone_are_not_taken_for_redraws():
    text = (routine(200) + "switched to the standby\n" + routine(200)).replace("\n", "\r")
    assert "switched to the standby" in summary_of(text)


def test_a_long_line_is_clipped_around_its_failure():
    text = routine(400) + "step " * 150 + "error: quota reached " + "step " * 150 + "\n" + routine(400)
    summary = summary_of(text, exit_code=1)
    assert "error: quota reached" in summary
    assert_quotes(summary, text)


@pytest.mark.parametrize("form", ["--- FAIL: Test{} (0.00s)", "ERROR could not connect to service {}"])
def test_failures_that_differ_by_a_name_are_all_kept_without_an_exit_code(form):
    failures = [form.format(name) for name in ("Login", "Signup", "Quota", "Export", "Import", "Status", "Totals")]
    routine = "".join(f"step {n}: compiled module_{n}.c, nothing to report\n" for n in range(40))
    summary = summary_of("".join(f"{line}\n{routine}" for line in failures))
    assert [line for line in failures if line not in summary] == []


@pytest.mark.parametrize("script", ["/srv/app/bin/deploy", "<string>"])
def test_a_traceback_keeps_the_frame_of_a_script_with_no_suffix(script):
    routine = "".join(f"step {n}: compiled module_{n}.c, nothing to report\n" for n in range(300))
    files = [script, "/usr/lib/python3.11/json/__init__.py", "/usr/lib/python3.11/json/decoder.py"]
    frames = "".join(f'  File "{file}", line 7, in load\n    step()\n' for file in files)
    assert script in summary_of(f"{routine}Traceback (most recent call last):\n{frames}ValueError: no\n", exit_code=1)
