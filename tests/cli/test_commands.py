import re
import subprocess

import pytest

from ctxd.cli.dispatch import COMMANDS, parser_for
from tests.harness import ctxd
from tests.samples import log_of

HOSTILE = "../../x\0\n'; DROP TABLE originals; -- \x1b[2J\x9b[bold red]\ud83d"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example(name):
    assert re.search(rf"examples?:\n(.*\n)*.*ctxd {name}\b", parser_for(name).format_help())


@pytest.mark.parametrize("name", COMMANDS)
def test_each_helps_prose_fits_a_narrow_terminal(name):
    assert max(map(len, parser_for(name).description.partition("\nexample")[0].splitlines())) < 80


def test_the_overview_lists_every_command_in_a_narrow_terminal():
    lines = ctxd("--help").stdout.decode().splitlines()
    assert max(map(len, lines)) < 80 and {line.split()[0] for line in lines if line} >= COMMANDS.keys()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["statsu"], "did you mean `ctxd status`?"),
        (["--socket", "x", "serve"], "comes before its flags"),
        (["serve", "--bogus"], "--bogus"),
        (["run"], "no command"),
        (["handoff"], "SESSION"),
        (["handoff", "nobody"], "no session 'nobody'"),
        (["watch"], "ctxd serve"),
        (["check", "--config", "/"], "Is a directory"),
        (["serve", "--socket", "/proc/nowhere/x.sock"], "cannot listen"),
    ],
)
def test_a_mistake_gets_one_line_and_a_non_zero_exit(arguments, complaint):
    ran = ctxd(*arguments)
    assert ran.returncode
    (line,) = ran.stderr.decode().splitlines()
    assert complaint in line


def test_check_tells_good_from_bad(home):
    (home / "c.toml").write_text("[tiers]\nl0_bytes = 1")
    assert ctxd("check", "--config", home / "c.toml").returncode == 0
    (home / "c.toml").write_text("[tiers]\nl0_bites = 1")
    for command in ("check", "serve"):
        ran = ctxd(command, "--config", home / "c.toml")
        assert (ran.returncode, b"did you mean l0_bytes?" in ran.stderr) == (1, True)


@pytest.mark.parametrize("command", ["status", "top"])
def test_the_dashboard_shows_windows_their_source_and_signals(daemon, command):
    with daemon.connect(session="cart", model="gpt-4o") as conn:
        conn.tier(log_of())
        conn.usage(100000)
        conn.usage(500, agent="scout")
    shown = ctxd(command).stdout.decode()
    assert re.search(r"cart +gpt-4o .*78% +100,000 +128,000 +built-in +warn", shown)
    assert "└ scout" in shown
    assert "an estimated" in shown
    assert re.search(r"ago +warn +at 78% +cart", shown)


def test_hostile_names_stay_text_everywhere(daemon, home):
    with daemon.connect(session=HOSTILE, model=HOSTILE, window=10000) as conn:
        assert conn.tier(log_of(), tool=HOSTILE, id=HOSTILE * 100, command=HOSTILE, exit_code=1) != log_of()
        assert conn.usage(9900, agent=HOSTILE) and conn.usage(9900)
    shown = [ctxd(*command) for command in (["status"], ["status", "--json"], ["top"], ["search", "AssertionError"])]
    assert all(ran.returncode == 0 for ran in shown)
    assert "DROP TABLE" in shown[0].stdout.decode()
    for text in (daemon.log_file.read_text(), *(ran.stdout.decode() for ran in shown)):
        assert not set(text) & set("\0\x1b\x9b")
    assert not daemon.logged("fallback")
    assert not list(home.rglob("x*"))


def test_prometheus_gets_counters_with_or_without_the_daemon(daemon):
    with daemon.connect(session="s", window=1000) as conn:
        conn.tier(log_of())
        conn.usage(800)
    lines = ctxd("status", "--prometheus").stdout.decode().splitlines()
    assert {"ctxd_up 1", "ctxd_outputs_total 1", 'ctxd_signals_total{signal="warn"} 1'} <= set(lines)
    assert all(re.fullmatch(r'# (HELP|TYPE) \w+ .+|\w+(\{\w+="\w+"\})? [\d.]+', line) for line in lines)
    daemon.kill()
    down = ctxd("status", "--prometheus")
    assert down.returncode == 0
    assert {"ctxd_up 0", "ctxd_outputs_total 1"} <= set(down.stdout.decode().splitlines())
    assert ctxd("status").returncode == 1


def test_bash_completes_commands_flags_and_choices():
    script = ctxd("completion", "bash").stdout.decode()

    def completed(*words):
        ask = f'COMP_WORDS=(ctxd {" ".join(words)}); COMP_CWORD={len(words)}; _shtab_ctxd; echo "${{COMPREPLY[@]}}"'
        return subprocess.run(["bash"], input=f"{script}\n{ask}", capture_output=True, text=True).stdout.split()

    assert completed("rep") == ["replay", "report"]
    assert completed("get", "--li") == ["--lines"]
    assert completed("install", "cl") == ["claude"]
