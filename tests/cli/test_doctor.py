import json
import re

import pytest

from ctxd.agents import INSTALLABLE
from tests.agents.installs import forget_agent_homes, succeed
from tests.harness import ctxd


@pytest.fixture(autouse=True)
def scratch_agents_only(monkeypatch):
    forget_agent_homes(monkeypatch)


def failures(*flags):
    done = ctxd("doctor", *flags)
    found = dict(re.findall(r"(?m)^FAIL (\w+) +(.*)", done.stdout.decode()))
    assert done.returncode == bool(found) and not done.stderr, done
    return found


def test_every_installed_agent_makes_a_round_trip_that_leaves_no_session(daemon):
    for name in INSTALLABLE:
        succeed("install", name)
    report = succeed("doctor")
    assert re.findall(r"(?m)^ok +(\w+) +its hook turns a sample into a summary", report) == list(INSTALLABLE)
    assert "not installed: systemd" in report
    assert "ctxd-doctor" not in succeed("status", "--json")


def test_with_no_daemon_it_says_how_to_start_one():
    succeed("install", "pi")
    found = failures()
    assert list(found) == ["daemon", "pi"] and "ctxd serve" in found["daemon"]


def test_a_bad_config_fails_alone(daemon):
    daemon.config.parent.mkdir(parents=True, exist_ok=True)
    daemon.config.write_text("[tiers]\nl0_byte = 5\n")
    assert "did you mean l0_bytes" in failures().pop("config")
    assert list(failures()) == ["config"]


def test_a_store_that_cannot_be_written_and_is_not_the_daemons_is_named(daemon, home):
    (home / "file").touch()
    found = failures("--store", home / "file" / "store")
    assert "free space" in found["store"] and str(daemon.store) in found["daemon"]


def test_a_damaged_install_is_mended_as_it_says(daemon, home):
    succeed("install", "claude")
    (home / ".claude/skills/ctxd/hooks/register.js").unlink()
    assert failures()["claude"].endswith("register.js is missing, changed or out of date; run `ctxd install claude`")
    succeed("install", "claude")
    assert failures() == {}


def test_hooks_that_the_agent_has_switched_off_are_noticed(daemon, home):
    succeed("install", "claude")
    file = home / ".claude/settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"disableAllHooks": True}))
    assert "disableAllHooks" in failures()["claude"]


def test_tiering_that_is_switched_off_is_no_failure(start_daemon):
    start_daemon("[tiers]\nenabled = false\n")
    succeed("install", "opencode")
    assert "left a 9 KB sample whole" in succeed("doctor")
