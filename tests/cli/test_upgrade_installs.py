"""Installs of earlier releases let the model read every project's originals.

Each fixture is a home folder before and after `ctxd install` of that release. They are never remade.
"""

import json
import shutil

import pytest

from tests.agents.installs import forget_agent_homes, lay_out_release, succeed
from tests.harness import ctxd

AGENTS = ("claude", "opencode")
LEAK = "lets the model read every project's outputs without asking; "


@pytest.fixture(autouse=True)
def scratch_agents_only(monkeypatch):
    forget_agent_homes(monkeypatch)


@pytest.fixture(params=["0.1.0", "0.2.0"])
def first_settings(request, home):
    """Lays that release's installs out, and gives Claude Code's settings from before them."""
    return lay_out_release(request.param, home, AGENTS)[".claude/settings.json"]


@pytest.fixture
def settings(home):
    return home / ".claude/settings.json"


def broad_rule(home):
    return f"Read(/{home}/.local/state/ctxd/originals/**)"


def allowed(file):
    return json.loads(file.read_text())["permissions"]["allow"]


def allow_too(file, *rules):
    document = json.loads(file.read_text())
    document.setdefault("permissions", {}).setdefault("allow", []).extend(rules)
    file.write_text(json.dumps(document))


def leaks():
    lines = ctxd("doctor").stdout.decode().splitlines()
    return {line.split()[1]: line.partition(LEAK)[2] for line in lines if line.startswith("FAIL") and LEAK in line}


def for_both(command):
    for agent in AGENTS:
        succeed(command, agent)


def test_doctor_names_the_broad_rule_and_installing_again_takes_it_out(home, settings, first_settings):
    assert leaks() == {agent: f"run `ctxd install {agent}`" for agent in AGENTS}
    for_both("install")
    assert broad_rule(home) not in allowed(settings) and leaks() == {}
    for_both("uninstall")
    assert settings.read_text() == first_settings
    assert [path for path in home.rglob("*") if path.is_file() and "state" not in path.parts] == [settings]


@pytest.mark.parametrize("has_receipt", [True, False])
def test_rules_that_the_user_added_since_stay(home, settings, first_settings, has_receipt):
    own = ["Read(//srv/originals/**)", "Bash(ctxd status)"]
    allow_too(settings, *own)
    if not has_receipt:
        shutil.rmtree(home / ".local/state/ctxd-installs")
        settings.with_name("settings.json.ctxd-backup").unlink()
    assert leaks() == {agent: f"run `ctxd install {agent}`" for agent in AGENTS}
    for_both("install")
    assert allowed(settings)[:2] == own and leaks() == {}
    for_both("uninstall")
    assert allowed(settings) == own and not list(home.rglob("*.js"))


def test_an_uninstall_with_no_receipt_takes_the_broad_rule_too(home, settings, first_settings):
    shutil.rmtree(home / ".local/state/ctxd-installs")
    for_both("uninstall")
    assert "permissions" not in json.loads(settings.read_text()) and leaks() == {}


def test_the_same_rule_of_the_users_own_stays_and_doctor_says_to_remove_it(home, settings, first_settings):
    allow_too(settings.with_name("settings.json.ctxd-backup"), broad_rule(home))
    for_both("install")
    assert broad_rule(home) in allowed(settings) and leaks() == {"claude": "remove it"}
    for_both("uninstall")
    assert allowed(settings) == [broad_rule(home)]


@pytest.mark.parametrize("text", ["{oops", "\udcff", '{"permissions": {"deny": ["RULE"]}}'])
def test_other_settings_of_an_agent_with_no_install_do_not_concern_doctor(home, settings, daemon, text):
    settings.parent.mkdir()
    settings.write_text(text.replace("RULE", broad_rule(home)), errors="surrogateescape")
    assert "claude" in succeed("doctor").partition("not installed:")[2]
