import pytest

from ctxd.tiers.calls import is_edit_tool, is_fetch, is_read


@pytest.mark.parametrize(
    "command",
    [
        "cat app.py",
        "cat pom.xml package.json",
        "cat build.log app.py",
        "wc -l a.py && sed -n '1,200p' a.py",
        "sed -ne 5p a.py",
        "cd src; head -50 a.py",
        "awk 'NR>=10 && NR<=90' a.py",
        "awk '/^def a/,/^def b/' a.py",
        "rg -A 45 'def settle' a.py",
        "grep -nC30 settle a.py",
        "gh pr diff 212",
        "python -m pydoc json",
        "go doc -all net/http",
        "gh api repos/a/b/pulls/2 --jq .body",
        "tail -n 200 build.log",
        "git -C repo --no-pager diff HEAD~1",
        "git show abc:a.py 2>/dev/null",
        "/bin/bash -lc 'nl -ba a.py'",
        "LC_ALL=C sudo /usr/bin/cat /etc/nginx.conf",
        'for f in *.py; do cat "$f"; done',
        r"find . -name '*.py' -exec cat {} \;",
        "ls | xargs cat",
        'echo "$(cat a.py)"',
        "diff <(cat a.py) b.py",
        "cat < a.py",
        "make\ncat a.py",
        "cat > t.py <<'EOF'\nx = 1\nEOF\ncat t.py",
        "echo it's; cat a.py",
        "ctxd run --session s -- cat a.py",
        "nohup stdbuf -oL uv run --with x sed -n 1,9p a.py",
        "sudo -u www env A=1 tail a.py",
        "docker exec app cat /app/a.py",
    ],
)
def test_commands_that_show_source_are_reads(command):
    assert is_read("bash", command)


@pytest.mark.parametrize(
    "command",
    [
        "pytest -v",
        "awk '{print $1}' a.txt",
        "grep -A 3 settle a.py",
        "cat build.log",
        "cat A.LOG b.jsonl 'c d.csv' e.log.1 2>&1",
        "cat app.log | grep ERROR",
        "cat reports/junit.xml",
        "cat > t.py <<'EOF'\nhead = 1\ncat x\nEOF\npytest",
        "cat <<EOF >> notes.md\nhi\nEOF\nmake",
        "cat a.sql b.sql > all.sql && make",
        "git commit -m \"$(cat <<'EOF'\nmessage\nEOF\n)\"",
        "git log --stat",
        "git commit -m 'show the diff'",
        "grep -rn cat .",
        "grep '|' tail",
        "sed -i s/a/b/ a.py && make",
        "make # then cat a.py",
        "./concat.sh",
        "uv run alembic upgrade head",
        "docker compose exec app alembic upgrade head",
        "sudo cat /var/log/syslog",
        "time grep -r cat .",
    ],
)
def test_other_commands_are_not(command):
    assert not is_read("bash", command)


@pytest.mark.parametrize(
    ("tool", "read", "edit"),
    [
        ("Read", True, False),
        ("read_many_files", True, False),
        ("mcp__fs__read_text_file", True, False),
        ("mcp_fs_read_text_file", True, False),
        ("fs_read_text_file", True, False),
        ("mcp__github__get_file_contents", True, False),
        ("str_replace_based_edit_tool", True, False),
        ("MultiEdit", True, True),
        ("NotebookEdit", True, True),
        ("apply_patch", True, True),
        ("mcp__fs__write_file", True, True),
        ("Grep", False, False),
        ("TodoWrite", False, False),
        ("mcp__browser__read_console_messages", False, False),
        ("mcp__fs__search_files", False, False),
    ],
)
def test_read_and_edit_tools_are_known_by_their_words(tool, read, edit):
    assert (is_read(tool, None), is_edit_tool(tool)) == (read, edit)


@pytest.mark.parametrize(
    ("tool", "command", "path", "fetch"),
    [
        ("bash", "ctxd get abc --lines 1:500", None, True),
        ("bash", "cd x && '/opt/my bin/ctxd' search timeout", None, True),
        ("bash", "grep -r x ~/.local/state/ctxd", None, True),
        ("bash", 'ls "$XDG_STATE_HOME"/ctxd/originals', None, True),
        ("bash", f"cat /other/host/originals/{'a' * 20}", None, True),
        ("Grep", None, "/home/u/.local/state/ctxd/originals", True),
        ("mcp__docs__ctxd_get", None, None, True),
        ("bash", "ls /home/u/.local/state/ctxd-run", None, False),
        ("bash", "cd ~/ctxd && pytest", None, False),
        ("bash", "ctxd status", None, False),
    ],
)
def test_fetches_name_the_store_or_its_commands(tool, command, path, fetch):
    assert is_fetch(tool, command, path, "/home/u/.local/state/ctxd") is fetch
