"""What a brief says of actions, failures, jobs and files, and that it says the same after later cuts."""

import time

import pytest

from ctxd.events import ToolResult
from ctxd.session import brief, brief_reader
from ctxd.session import brief_form as form
from ctxd.session.brief_work import Stored
from ctxd.session.journal import Journal
from ctxd.session.outcomes import with_stated_ending
from tests.session.test_outcomes import DENIALS, INTERRUPTIONS, REFUSALS, STUB, TIMEOUTS

RED, GREEN = "FAILED test_vat\n1 failed in 1s", "212 passed in 3s"
PUSHED, COMMITTED = "   1a2b3c4..5d6e7f8  main -> main", "[main 5d6e7f8] Round up"


def shell(command, text="", **fields):
    return ToolResult(text=text, tool="bash", command=command, **fields)


def tool(name, text, /, **arguments):
    return ToolResult(text=text, tool=name, input=arguments)


def noted(*events, journal=None):
    journal = journal or Journal()
    for event in events:
        if isinstance(event, str):
            journal.note_notice(event)
        else:
            journal.note_change(result := with_stated_ending(event))
            journal.note_result(result, None, result.text)
    return journal


def written(journal):
    return brief.write_for_cut(journal, Stored({}), "", 8000)


def inherited(text):
    journal = Journal()
    journal.inherit(brief_reader.read(text))
    return journal


def under(heading, *events):
    """Also checks that the brief can be read back, and that a later cut which sees the same results agrees."""
    text = written(noted(*events))
    for start in range(len(events) + 1):
        assert written(noted(*events[start:], journal=inherited(text))) == text
    return text.partition(f"{heading}\n")[2].partition("\n\n")[0]


@pytest.mark.parametrize("text", [*REFUSALS, *DENIALS, *TIMEOUTS, *INTERRUPTIONS])
def test_a_push_that_was_stopped_is_told_of_but_not_as_done(text):
    assert not under(form.DONE, shell("git push", text))
    told = under(form.FAILURES, shell("git push", text))
    assert "git push" in told and ("unknown" in told) == (text in TIMEOUTS + INTERRUPTIONS)


@pytest.mark.parametrize(
    "result",
    [
        shell("git push 2>&1 | tail -3", " ! [rejected] main -> main\nerror: failed to push\nhint: pull", exit_code=0),
        shell("git push", "fatal: Could not read from remote repository.\n\nPlease make sure\nthat it exists."),
        shell("pytest && git push", RED),
        shell("git commit -m x", "On branch main\nnothing to commit, working tree clean"),
        shell("npm publish", "npm error code E403\nnpm error A complete log is in a.log"),
        shell("./deploy.sh", "Uploading\nDeployment failed: quota"),
        shell("./deploy.sh", "bash: ./deploy.sh: Permission denied"),
        shell("./deploy.sh", "Wall time: 9 seconds\nProcess running with session ID 7\nOutput:\nUploading"),
        shell("nohup ./deploy.sh & sleep 1; curl localhost", "up"),
        shell("psql -c 'drop table a'", 'ERROR:  table "a" does not exist'),
        shell("curl -X POST localhost", '{"error": "no such order"}', exit_code=0),
        shell("psql -c 'select * from updates'", "1"),
        shell("rm -rf node_modules /tmp/x"),
        tool("send_email", "Error: no such mailbox", to="ops"),
        tool("post_message", '{"ok": false}', text="hi"),
        tool("send_email", REFUSALS[1], to="ops"),
    ],
)
def test_what_did_not_happen_is_not_done(result):
    assert not under(form.DONE, result)


@pytest.mark.parametrize(
    ("result", "entry"),
    [
        (shell("git push", f"remote: error: a hook grumbles\n{PUSHED}"), "`git push`: `1a2b3c4..5d6e7f8 main -> main`"),
        (shell("git commit -m x && git push", f"{COMMITTED}\nfatal: no"), f"`git commit -m x`: `{COMMITTED}`"),
        (shell("psql <<E\nDELETE FROM a;\nE", "DELETE 4"), "`psql <<E DELETE FROM a; E`: `DELETE 4`"),
        (shell("rm -rf data/old"), "`rm -rf data/old` (no error seen)"),
        (tool("send_email", "Sent.", to="ops"), '`send_email {"to": "ops"}`: `Sent.`'),
    ],
)
def test_what_was_done_has_its_outcome(result, entry):
    assert under(form.DONE, result) == f"- {entry}"


def test_an_action_that_succeeds_at_last_is_no_longer_in_doubt():
    assert not under(form.FAILURES, shell("./deploy.sh", TIMEOUTS[0]), shell("./deploy.sh | tail", "Live."))


def test_refusals_neither_clear_nor_displace_failing_tests():
    failures = [shell(f"pytest t{number}.py", RED) for number in range(3)]
    refusals = [shell(f"pytest t{number}.py", REFUSALS[0], failed=True) for number in range(9)]
    assert written(noted(*failures, *refusals)).count("test_vat") == 3


@pytest.mark.parametrize(
    ("failed", "passed", "left"),
    [
        ("pytest tests/a.py -x", "pytest", "nothing"),
        ("pytest tests/a.py::test_vat --tb short", "uv run python -m pytest -q tests/ 2>&1 | tail -3", "nothing"),
        ("pytest -k vat", "pytest -n 4", "nothing"),
        ("go test ./cart -run Vat -v", "go test ./...", "nothing"),
        ("npm test -- cart", "npm run test", "nothing"),
        ("cargo test vat", "cargo fmt && cargo test", "nothing"),
        ("pytest", "pytest tests/b.py", "both"),
        ("pytest tests/a.py", "pytest -k other", "both"),
        ("pytest -m slow", "pytest", "both"),
        ("go test -tags=e2e ./...", "go test ./...", "both"),
        ("pytest tests/a.py", "make test", "both"),
        ("go build ./cart", "go test ./cart", "both"),
        ("cd api && pytest", "cd web && pytest", "both"),
        ("pytest tests/a.py", "pytest tests/b.py", "the failure"),
        ("go test ./cart", "go test", "the failure"),
        ("pytest", "ruff check", "the failure"),
        ("pytest", "cat pytest.log", "the failure"),
    ],
)
def test_only_a_run_that_takes_in_the_failed_one_clears_it(failed, passed, left):
    told = under(form.FAILURES, shell(failed, RED), shell(passed, GREEN))
    assert ("test_vat" in told, GREEN in told) == (left != "nothing", left == "both")


def test_a_failure_is_shown_with_the_widest_run_that_passed_since():
    runs = shell("pytest -m slow", RED), shell("pytest", GREEN), shell("pytest a.py", "1 passed")
    assert under(form.FAILURES, *runs).endswith(f"`pytest`: `{GREEN}`")


SOAK = shell("./soak.sh", "Command running in background with ID: bq7. Output is being written to: /tmp/bq7.output")
SESSION = shell("./soak.sh", "Chunk ID: a1\nWall time: 9 seconds\nProcess running with session ID 41\nOutput:\n")
AGENT = tool("Agent", "Async agent launched successfully.\nagentId: a41f (internal)", description="Tariffs")


@pytest.mark.parametrize(
    ("start", "id", "no_end", "end"),
    [
        (
            SOAK,
            "bq7",
            tool("TaskOutput", "<status>running</status>\n<output>status: failed</output>", task_id="bq7"),
            tool("TaskOutput", "<task_id>bq7</task_id>\n<status>completed</status>", task_id="bq7"),
        ),
        (SOAK, "bq7", tool("TaskStop", "Stopped.", task_id="other"), tool("KillShell", "Killed.", shell_id="bq7")),
        (
            AGENT,
            "a41f",
            "<task-notification><task-id>a41f9</task-id><status>completed</status></task-notification>",
            "<task-notification><task-id>a41f</task-id><status>completed</status></task-notification>",
        ),
        (
            SESSION,
            "41",
            tool("write_stdin", "Wall time: 1 seconds\nProcess running with session ID 41\nOutput:\n", session_id=41),
            tool("write_stdin", "Wall time: 1 seconds\nProcess exited with code 0\nOutput:\n", session_id=41),
        ),
        (
            tool("spawn_agent", '{"agent_id":"019-ab","nickname":"Ada"}', message="Audit."),
            "019-ab",
            tool("wait_agent", '{"status":{},"timed_out":true}', targets=["019-ab"]),
            '<subagent_notification>{"agent_path":"019-ab","status":{"completed":"Fine."}}</subagent_notification>',
        ),
        (shell("serve &", "Output: (empty)\nBackground PIDs: 812"), "812", shell("kill -0 812"), shell("kill -9 812")),
        (shell("nohup ./serve >a.log 2>&1 & echo $!", "977"), "977", shell("kill 97"), shell("pkill -f serve")),
    ],
)
def test_a_job_is_listed_with_its_id_until_it_ends(start, id, no_end, end):
    listed = under(form.RUNNING, start, no_end)
    assert listed.endswith(f"no end seen): `{id}`") and "\n" not in listed
    assert not under(form.RUNNING, start, no_end, end)


@pytest.mark.parametrize("command", ["a && b", "a 2>&1 |& b", "a & b & wait", "a & sleep 1; kill $!", "curl 'a?b&c'"])
def test_not_every_ampersand_leaves_a_job(command):
    assert not under(form.RUNNING, shell(command))


@pytest.mark.parametrize(("code", "heading"), [(0, form.DONE), (1, form.FAILURES)])
def test_a_job_that_has_ended_counts_like_any_other_command(code, heading):
    end = tool("write_stdin", f"Process exited with code {code}\nOutput:\nBye.", session_id=41)
    assert "./deploy.sh" in under(heading, shell("./deploy.sh", SESSION.text), end)


EDIT = "def edit(path, old):\n    p = Path(path); s = p.read_text()\n    p.write_text(s.replace(old, ''))\n"


@pytest.mark.parametrize(
    ("command", "text", "files"),
    [
        ("cat > a.py <<E\nx > y\nE\necho 1 >> b.txt 2>/dev/null", "", "a.py b.txt"),
        ("cd app && sed -i '' -e 's/a/b/' x.py y.py", "", "app/x.py app/y.py"),
        ("gen | tee -a out.json; mv a.py lib/; cp b.py c.py; git rm d.py", "", "out.json a.py lib/a.py c.py d.py"),
        ("git checkout sync.py && git restore -s HEAD a.py && git restore --staged b.py", "", "sync.py a.py"),
        ("git apply <<E\n--- a/x.py\n+++ b/x.py\nE", "", "x.py"),
        ("apply_patch <<E\n*** Begin Patch\n*** Update File: y.py\nE", "Success.", "y.py"),
        ("python - <<E\np = Path('a.py')\np.write_text(Path('b.py').read_text())\nE", "", "a.py"),
        ("cd app; python3 <<E && ls\nopen('b.py')\nwith open('a.py', 'w') as f: pass\nE", "", "app/a.py"),
        (f"uv run python - <<E\n{EDIT}edit('a.py', 'x.y')\nedit(\n 'b.py', 'z')\nE", "", "a.py b.py"),
        ("""node -e "const f = 'a.js'; fs.writeFileSync(f, fs.readFileSync('b.js'))" """, "", "a.js"),
        ("python - <<E\np = 'a.py'\nfor p in found: open(p, 'w')\n(tmp / 'b.py').write_text('')\nE", "", ""),
        ("python - <<E\n(src/'a.py').write_text('')\nsrc.joinpath('b.py').write_text('')\nE", "", ""),
        ("python - <<E\nPath(src, 'a.py').write_text('')\n(src/name).write_text('')\nE", "", ""),
        ("python - <<E\np = 'a.py'\np += '.bak'\nopen(p, 'w')\nE", "", ""),
        ("python - <<E\nos.chdir('src')\nopen('a.py', 'w')\nE", "", ""),
        ("python - <<E\np = Path('src') / name\np.write_text('')\nE", "", ""),
        ("cat > fix.py <<E\nopen('a.py', 'w')\nE", "", "fix.py"),
        ("python - <<E\nassert 0\nopen('a.py', 'w')\nE\nls", 'Traceback:\n  File "<stdin>", line 1', ""),
        ("git checkout v1.x", "Switched to branch 'v1.x'", ""),
        ("sed -n 1p a.py; grep '>' b.py >/dev/null; make > $LOG; ssh host 'rm c.py'", "", ""),
        ('git commit -m "$(cat <<E\nTurn "a -> b" round\nE\n)"', "", ""),
        ("mv a.py b.py", "mv: cannot stat 'a.py': No such file or directory", ""),
        *(("echo 1 > a.py", text, "") for text in (*REFUSALS, "Exit code: 1\nOutput:")),
    ],
)
def test_files_that_a_command_changed_are_listed(command, text, files):
    assert under(form.FILES, shell(command, text)) == "\n".join(f"- `{path}`" for path in files.split())


def test_stubs_neither_revive_nor_wipe_what_an_earlier_brief_settled():
    message = "git commit -m '" + "Round up. " * 40 + "'"
    poll = tool("write_stdin", "Process exited with code 0\nOutput:\n", session_id=41)
    whole = [shell("pytest a.py", RED), shell("pytest", GREEN), shell(message, COMMITTED), SESSION, poll]
    whole += [shell("git push", "fatal: no"), shell("mypy", "Found 1 error in 1 file")]
    stubs = [whole[0], shell("pytest", STUB), shell(f"{message[:120]} […]", COMMITTED), SESSION]
    stubs += [tool("write_stdin", STUB, session_id=41), shell("git push", STUB), shell("mypy", STUB)]
    text = written(noted(*whole))
    assert written(noted(*stubs, journal=inherited(text))) == text


def test_a_failure_that_a_notice_reports_outlasts_the_next_step():
    notice = "<task-id>bq7</task-id><status>failed</status><summary>It failed with exit code 2</summary>"
    assert under(form.FAILURES, SOAK, notice, shell("ls")) == "- `./soak.sh` (exit 2)"


@pytest.mark.parametrize("unit", ["psql ;", "git push;", "git apply;", "apply_patch;", '"$(cat <<', "a&"])
def test_a_hostile_script_takes_little_time(unit):
    start = time.process_time()
    assert noted(shell(unit * 20_000, f"{PUSHED}\nfatal: no", failed=True), shell(unit * 20_000, "x")).steps
    assert time.process_time() - start < 1


def test_a_failed_script_that_an_older_brief_lists_as_done_is_in_doubt():
    old = written(Journal()).replace(
        form.END, f"{form.DONE}\n- `./deploy.sh && x` (exit 1)\n- `git push`\n\n{form.END}"
    )
    journal = inherited(old)
    assert [[step.label for step in steps] for steps in (journal.done, journal.unfinished)] == [
        ["git push"],
        ["./deploy.sh && x"],
    ]


@pytest.mark.parametrize(
    "form_of_a_pass", ["tests/test_cart.py::test_error_{} PASSED", "--- PASS: TestBand{} (0.00s)", "  ✓ band {} (2 ms)"]
)
def test_a_quoted_failure_spends_no_lines_on_the_tests_that_passed(form_of_a_pass):
    passes = "".join(f"{form_of_a_pass.format(n)}\n" for n in range(9))
    cause = "E   assert state == PASSED\nE   - PASSED\nFAILED test_vat\n"
    told = under(form.FAILURES, shell("make test", f"{passes}[… lines 10-90]\n{passes}{cause}{passes}", exit_code=1))
    assert f"```\n[…]\n{cause}[…]\n{form_of_a_pass.format(8)}\n```" in told
