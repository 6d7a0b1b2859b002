import time

import pytest

from ctxd.events import ToolResult
from ctxd.session.outcomes import outcome_of
from ctxd.session.verdicts import verdict_of

REF = "0123456789abcdef"
STUB = f"[ctxd: 90 lines set aside: ctxd get {REF}]"
REFUSALS = [
    "The user doesn't want to proceed with this tool use. The tool use was rejected.",
    "The user rejected permission to use this specific tool call.",
    "Error: The user rejected permission to use this specific tool call with the following feedback: no\nnot\nnow",
    "exec command rejected by user",
    'exec_command failed: CreateProcess { message: "Rejected(\\"rejected by user\\")" }',
    '{"error": "[Operation Cancelled] Reason: User denied execution."}',
    "[execute_command for 'git push'] Result:\nThe user denied this operation.",
    "User rejected the tool call for `bash` with id 7",
    "Permission denied by the user.",
    '{"status":"denied","message":"The user denied this operation."}',
    '{"status":"denied","feedback":"Not on a Friday."}',
]
DENIALS = [
    "Permission to use Bash with command git push has been denied.",
    "Permission for this action has been denied. Reason: it leaves the machine",
    "Claude requested permissions to use Bash, but you haven't granted it yet.",
    "PreToolUse:Bash hook error: no pushes on Fridays",
    "<tool_use_error>Sibling tool call errored</tool_use_error>",
    "The user has specified a rule which prevents you from using this specific tool call.",
    'Tool execution for "Shell" denied by policy.',
    "Command was cancelled by user before it could start.",
    "Tool execution was not approved.",
    "The tool call was denied.",
    "Skipped due to queued user message.",
    "This command requires approval",
]
TIMEOUTS = [
    "Exit code 143\nCommand timed out after 2m 0s\nuploading",
    "command timed out after 10000 milliseconds\nuploading",
    "Exit code: 124\nWall time: 10 seconds\nOutput:\ncommand timed out after 10000 milliseconds\na\nb\nc\nd",
    "uploading\n\nCommand timed out after 30 seconds",
    "uploading\n\n<shell_metadata>\nshell tool terminated command after exceeding timeout 9 ms.\n</shell_metadata>",
    "Command was automatically cancelled because it exceeded the timeout of 5.0 minutes without output.",
    "Error: Command 'x' timed out after 60 seconds",
]
INTERRUPTIONS = [
    "[Request interrupted by user for tool use]",
    "uploading\n<error>Command was aborted before completion</error>",
    "Wall time: 3.1 seconds\naborted by user",
    "uploading\n\n<metadata>\nUser aborted the command\n</metadata>",
    "uploading\n\nCommand aborted",
    "Command was cancelled by user before it could complete.",
    "[Tool execution was interrupted]",
]
STOPS = [
    *((text, "refused by the user") for text in REFUSALS),
    *((text, "not run") for text in DENIALS),
    *((text, "timed out") for text in TIMEOUTS),
    *((text, "interrupted") for text in INTERRUPTIONS),
]


@pytest.mark.parametrize("failed", [False, True])
@pytest.mark.parametrize(("text", "outcome"), STOPS)
def test_a_call_that_did_not_run_to_its_end_says_why(text, outcome, failed):
    assert outcome_of(ToolResult(text=text, command="./deploy.sh", failed=failed)) == outcome


@pytest.mark.parametrize(
    ("command", "text", "outcome"),
    [
        ("pytest", "Exit code 1\nFAILED a\n=== 2 failed, 10 passed in 1s ===", "exit 1: 2 failed, 10 passed in 1s"),
        ("pytest | tail", "..F\n1 failed in 1s", "failed: 1 failed in 1s"),
        ("pytest", f"{STUB}\n[…] 212 passed in 3s", "212 passed in 3s"),
        ("pytest", STUB, ""),
        ("pytest", "[ctxd: excerpt of 9 lines, 90 bytes]\n3 passed\n[ctxd: a model's notes]\n| 1 failed", "3 passed"),
        ("git commit -am x", "[main 1a2b3c4] User denied it\n 1 file changed", "[main 1a2b3c4] User denied it"),
        ("psql -c 'truncate orders'", "TRUNCATE TABLE", "TRUNCATE TABLE"),
        ("./soak.sh", "Command running in background with ID: bq7k.", "started in the background, id bq7k"),
        ("./deploy.sh", "live, token: hunter2", "live, token: ***"),
        ("cat auth.log", "User denied access\nCommand timed out\nerror: x\n", ""),
        ("python report.py", "no data\n\nCommand exited with code 3", "exit 3: no data"),
        ("kubectl get pod -o json", '{\n"exitCode": 1\n}', ""),
        ("python report.py", "one\ntwo", ""),
    ],
)
def test_an_outcome_quotes_the_line_that_tells(command, text, outcome):
    assert outcome_of(ToolResult(text=text, command=command)) == outcome


@pytest.mark.parametrize(
    ("before", "verdict", "after", "is_bad"),
    [
        ("Ran 3 tests in 0.1s\n\n", "FAILED (failures=1)", "\nDestroying test database", True),
        ("Ran 3 tests in 0.1s\n\n", "OK (skipped=1)", "", False),
        ("Test Suites: 1 failed, 2 total\n", "Tests: 1 failed, 8 passed, 9 total", "\nTime: 1 s\nRan all.", True),
        (" Test Files  2 passed (2)\n      ", "Tests 9 passed (9)", "\n   Duration  1s", False),
        ("", "FAIL shop/cart 0.1s", "\nok  \tshop/tax\t0.2s", True),
        ("", "test result: ok. 7 passed; 0 failed", "\n Doc-tests\ntest result: ok. 0 passed; 0 failed", False),
        ("", "9 examples, 1 failure", "\n\nFailed examples:\nrspec ./a_spec.rb:3", True),
        ("  8 passing (1s)\n  ", "1 failing", "\n\n  1) cart adds", True),
        ("[ERROR] ", "Tests run: 9, Failures: 1, Errors: 0", "\n[INFO] BUILD FAILURE\n[INFO] Total time: 1 s", True),
        ("[INFO] ", "Tests run: 9, Failures: 0, Errors: 0", "\n[INFO] BUILD SUCCESS", False),
        ("", "BUILD SUCCESSFUL in 3s", "\n4 actionable tasks: 4 executed", False),
        ("", "Passed! - Failed: 0, Passed: 9, Total: 9", "", False),
        ("a.ts(1,1): error TS2304: x\n", "Found 1 error in a.ts:1", "\n", True),
        ("# tests 3\n", "# pass 3", "\n# fail 0\n# duration_ms 4", False),
        ("\x1b[32m", "5 passed, 1 xfailed in 1s", "\x1b[0m", False),
    ],
)
def test_the_verdict_is_found_wherever_its_runner_puts_it(before, verdict, after, is_bad):
    text = "noise\n" * 2000 + before + verdict + after
    assert verdict_of(text) == verdict
    assert outcome_of(ToolResult(text=text, command="make test | cat")) == "failed: " * is_bad + verdict


@pytest.mark.parametrize("unit", [" ", "error ", "error: ", "[", "1 a, ", "the ", '"a":"', "\n", "a: ", "<a>", "."])
def test_hostile_text_takes_little_time(unit):
    start = time.process_time()
    for command in ("make test && git push", None):
        assert len(outcome_of(ToolResult(text=unit * 100_000, tool="send", command=command)).encode()) <= 120
    assert time.process_time() - start < 0.3
