import pytest

from ctxd.events import ToolResult
from ctxd.session.masking import mask_command
from ctxd.session.outcomes import with_stated_ending
from tests.session.driver import Driver
from tests.session.test_brief import FAILING, journal_of, run, written


@pytest.mark.parametrize(
    ("tool", "key", "field"),
    [
        ("TodoWrite", "todos", "content"),
        ("todowrite", "todos", "content"),
        ("write_todos", "todos", "description"),
        ("update_plan", "plan", "step"),
    ],
)
def test_only_the_open_items_of_the_latest_list_are_kept(tool, key, field):
    journal = journal_of("Go.")
    run(journal, tool=tool, input={key: [{field: "Outdated", "status": "pending"}]})
    states = {"Parse": "completed", "Lower": "in_progress", "Emit": "pending", "Tune": "cancelled"}
    run(journal, tool=tool, input={key: [{field: text, "status": status} for text, status in states.items()]})
    run(journal, tool=tool, input={key: []}, failed=True)
    assert "## Still to do\n- [ ] Lower (in progress)\n- [ ] Emit\n\n" in written(journal)


def test_a_list_of_checkboxes_and_a_merge_are_understood():
    journal = journal_of()
    run(journal, tool="update_todo_list", input={"todos": "[x] Parse\n[-] Lower\n[ ] Emit"})
    assert [(todo.text, todo.started) for todo in journal.todos] == [("Lower", True), ("Emit", False)]
    items = [{"id": "a", "content": "Parse"}, {"id": "b", "content": "Emit"}]
    run(journal, tool="todo_write", input={"merge": False, "todos": items})
    run(journal, tool="todo_write", input={"merge": True, "todos": [{"id": "a", "status": "completed"}]})
    assert [todo.text for todo in journal.todos] == ["Emit"]


@pytest.mark.parametrize(
    "command",
    [
        "git push origin main",
        "cd app && git -C sub commit -am 'Fix it'",
        "gh pr create --fill",
        "npm run deploy:prod",
        "./scripts/deploy.sh staging",
        "kubectl apply -f web.yaml",
        "alembic downgrade -1",
        "git --git-dir ../shop/.git push",
        "sudo docker push shop:2",
        "uv run python manage.py migrate",
        "curl -X POST http://localhost/orders",
    ],
)
def test_what_must_not_be_done_twice_outlasts_reads_and_commits(command):
    journal = journal_of("Go.")
    run(journal, command + " # pushed")
    for number in range(30):
        run(journal, f"git commit -m {number}")
        run(journal, tool="Read", path=f"{number}.py")
    assert command in written(journal).partition("## Done: do not repeat")[2]


@pytest.mark.parametrize(
    "command",
    [
        "git log --grep push",
        "git push --dry-run",
        "git stash push",
        "git tag",
        "cat deploy.sh",
        "grep -r publish src",
        "kubectl get deploy",
        "cargo build --release",
        "gh release list",
        "curl http://localhost/orders",
    ],
)
def test_looking_is_not_doing(command):
    journal = journal_of()
    run(journal, command)
    assert not journal.done


@pytest.mark.parametrize(
    ("command", "failed"),
    [("alembic downgrade -1", True), ("git pull", True), ("pip install x", True), ("egrep Exit backup.log", False)],
)
def test_an_exit_code_in_an_output_counts_only_for_a_command_that_does_work(command, failed):
    assert with_stated_ending(ToolResult(text="Exit code 2", command=command)).has_failed == failed


def test_a_refused_push_is_not_done_and_a_sent_message_is():
    journal = journal_of()
    run(journal, "git push", "rejected", 1)
    run(journal, tool="mcp__mail__send_email", input={"to": "ops"})
    run(journal, tool="mcp__mail__get_post", input={"id": 1})
    assert [step.label for step in journal.done] == ['mcp__mail__send_email {"to": "ops"}']


@pytest.mark.parametrize("error", ["bash: sl: command not found", "", "fatal: what an odd thing to type"])
def test_typos_do_not_push_out_the_failing_test(error):
    journal = journal_of("Make the tests pass.")
    run(journal, "python -m pytest", FAILING, 1)
    for number in range(10):
        run(journal, f"sl {number}", error, 1)
        run(journal, f"pytest tset_{number}.py", f"ERROR: file or directory not found: tset_{number}.py", 4)
    assert FAILING in written(journal, 700)


@pytest.mark.parametrize(
    "command",
    [
        "PGPASSWORD={} psql",
        "export api_key='{} and more'",
        "psql postgres://app:{}@db/shop",
        "curl -H 'Authorization: Bearer {}' localhost",
        'curl -H "X-Api-Key: {}" localhost',
        "curl -u admin:{} localhost",
        """curl -d '{{"password": "{}"}}' localhost""",
        "curl 'localhost/x?key={}&a=1'",
        "mysql -u root -p{} shop",
        "sshpass -p {} ssh host",
        "docker login -u me -p {}",
        "deploy --token {}",
        "deploy --client-secret={}",
        "echo {} | docker login --password-stdin",
        "aws configure set aws_secret_access_key {}",
        "use sk-ant-{}0123456789",
    ],
)
def test_secrets_in_commands_are_masked(command):
    journal = journal_of("Go.")
    run(journal, command.format("hunter2xyz"), "no", 1)
    assert "hunter2xyz" not in repr(journal) and "***" in written(journal)


@pytest.mark.parametrize(
    "command",
    [
        "mkdir -p build",
        "pytest tests/test_token.py::test_auth -k token",
        "TOKEN=$CI_TOKEN make",
        "ssh -p 22 host",
    ],
)
def test_other_commands_are_quoted_as_they_are(command):
    assert mask_command(command) == command


def test_a_history_is_noted_once_however_often_it_is_repeated():
    driver = Driver()
    said = ["Fix the cart.", "ok", "Never push.", "ok", "long " * 2000, "Now the docs."]
    driver.hear(said[1])
    stored = [whole for end in (2, 2, 4, 5, 6, 6) for whole in driver.hear(*said[:end])]
    assert driver.session.record.journal.requests == journal_of(*said).requests
    assert stored == [said[4].encode()]
    driver.hear(*said[:3], "Another way.")
    assert driver.session.record.journal.requests == journal_of(*said, "Another way.").requests


def test_the_first_request_stays_first_when_the_user_says_it_again():
    driver = Driver()
    for said in (["Run the tests."], ["Fix the cart."], ["Fix the cart.", "Run the tests."]):
        driver.hear(*said)
    assert (
        driver.session.record.journal.requests
        == journal_of("Run the tests.", "Fix the cart.", "Run the tests.").requests
    )


@pytest.mark.parametrize(
    ("command", "output", "has_failed"),
    [
        ("pytest -q | tail", f"{FAILING}\n=== 1 failed, 3 passed in 0.1s ===\n", True),
        ("make", "cc: no input\nmake: *** [all] Error 1", True),
        ("git push", "! [rejected]\nerror: failed to push some refs\nhint: Updates were rejected\n", True),
        ("./deploy.sh", "Wall time: 1 s\nProcess exited with code 2\nOutput:\nno credentials", True),
        ("npm publish", '{"output": "denied", "metadata": {"exit_code": 1}}', True),
        ("pytest -q", "Exit code: 0\nerror: printed by a test that passed", False),
        ("cargo test", "test result: ok. 3 passed; 0 failed", False),
        ("git commit -m 'Fix 2 errors'", "[main 1a2b3c4] Fix 2 errors", False),
        ("tail deploy.log", "error: disk full", False),
    ],
)
def test_with_no_error_flag_the_output_says_whether_a_command_failed(command, output, has_failed):
    driver = Driver()
    driver.result(output, command=command)
    journal = driver.session.record.journal
    assert bool(journal.failures) == has_failed and not (has_failed and journal.done)
