import gzip
import json
import os
import subprocess
import tomllib

import pytest

from ctxd.cli.installs import NAMES
from ctxd.errors import CtxdError
from ctxd.install.draft import Draft
from tests.agents.installs import forget_agent_homes, succeed
from tests.harness import CTXD, FIXTURES, ctxd

MINE = {"hooks": [{"type": "command", "command": "my-hook"}]}
SETTINGS = json.dumps({"theme": "é", "hooks": {"Stop": [MINE]}, "permissions": {"allow": ["Bash(ls)"]}}, indent=3)
SETTINGS_FILES = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}


@pytest.fixture(autouse=True)
def scratch_agents_only(monkeypatch):
    forget_agent_homes(monkeypatch)


def tree(home):
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_mode) for path in home.rglob("*")}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def refusal(*args):
    done = ctxd(*args)
    assert done.returncode == 1 and done.stderr.count(b"\n") == 1, done
    return done.stderr.decode()


@pytest.mark.parametrize("name", NAMES)
def test_an_install_can_be_previewed_repeated_and_undone(home, name):
    assert f"would create {home}/" in succeed("install", name, "--dry-run")
    assert tree(home) == {}
    assert f"created {home}/" in succeed("install", name)
    installed = tree(home)
    assert {mode & 0o077 for _, mode in installed.values()} == {0}
    assert "already installed" in succeed("install", name.upper())
    assert "would remove" in succeed("uninstall", name, "--dry-run")
    assert tree(home) == installed
    assert "removed" in succeed("uninstall", name)
    assert "not installed" in succeed("uninstall", name)
    assert tree(home) == {}


@pytest.mark.parametrize("name", SETTINGS_FILES)
@pytest.mark.parametrize("text", [SETTINGS, "\ufeff" + SETTINGS.replace("\n", "\r\n"), ""], ids=["lf", "bom", "empty"])
def test_settings_are_merged_backed_up_and_restored_to_the_byte(home, name, text):
    file = put(home / SETTINGS_FILES[name], text)
    before = tree(home)
    assert f"backup: {file}.ctxd-backup" in succeed("install", name)
    merged = file.read_bytes()
    assert f"hook {name}" in str(json.loads(merged)["hooks"])
    assert not text or json.loads(merged)["hooks"]["Stop"][0] == MINE
    assert merged.count(b"\r\n") == (merged.count(b"\n") if "\r" in text else 0)
    assert file.with_name(f"{file.name}.ctxd-backup").read_bytes() == text.encode()
    succeed("uninstall", name)
    assert tree(home) == before


def test_a_symlinked_file_stays_one_and_keeps_its_comments_and_mode(home):
    real = put(home / "dotfiles/gemini.json", '{\n\t// why\n\t"a": "http://x" /* so */\n}\n')
    real.chmod(0o640)
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").symlink_to(real)
    before = tree(home)
    succeed("install", "gemini")
    assert real.read_text().startswith('{\n\t// why\n\t"a": "http://x", /* so */\n\t"hooks": {\n\t\t"')
    assert os.listdir(real.parent) == [real.name]
    succeed("uninstall", "gemini")
    assert tree(home) == before


def test_changes_made_since_survive_another_install_and_the_uninstall(home):
    file = put(home / ".claude/settings.json", SETTINGS.replace("Bash(ls)", "Bash(ctxd get:*)"))
    expected = json.loads(file.read_text())
    succeed("install", "claude")
    since = json.loads(file.read_text())
    for settings in (since, expected):
        settings["model"] = "opus"
        settings["hooks"].setdefault("PostToolUse", []).append(MINE)
    file.write_text(json.dumps(since))
    assert "already installed" in succeed("install", "claude")
    succeed("uninstall", "claude")
    assert json.loads(file.read_text()) == expected


def test_an_install_with_other_flags_replaces_the_first(home):
    file = put(home / ".claude/settings.json", SETTINGS)
    before = tree(home)
    succeed("install", "claude", "--socket", "/first", "--store", "/first-store")
    succeed("install", "claude", "--socket", "/second")
    assert "/first" not in file.read_text() and "/second" in file.read_text()
    succeed("uninstall", "claude")
    assert tree(home) == before


def test_ours_is_removed_even_with_no_record_of_the_install(home):
    file = put(home / ".claude/settings.json", SETTINGS)
    succeed("install", "claude")
    (home / ".local/state/ctxd-installs/claude.json").unlink()
    (home / ".claude/settings.json.ctxd-backup").unlink()
    succeed("uninstall", "claude")
    assert file.read_text() == SETTINGS
    assert not (home / ".claude/skills/ctxd/hooks/register.js").exists()


def test_an_edited_file_of_ours_is_set_aside_and_one_that_we_replaced_comes_back(home):
    unit = put(home / ".config/systemd/user/ctxd.service", "theirs")
    assert "systemctl --user" in succeed("install", "systemd")
    edited = unit.read_text() + "Nice=5\n"
    unit.write_text(edited)
    assert f"{unit}.ctxd-edited" in succeed("uninstall", "systemd")
    assert unit.read_text() == "theirs" and unit.with_name("ctxd.service.ctxd-edited").read_text() == edited


@pytest.mark.parametrize(
    ("name", "file", "text", "cause"),
    [
        ("claude", ".claude/settings.json", '{"a": 1,\n oops}', "line 2"),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": {}}}', "hooks.Stop is not a list"),
        ("claude", ".claude/settings.json", "{}".encode("utf-16"), "not UTF-8"),
        ("gemini", ".gemini/settings.json", "[]", "expected an object"),
        ("codex", ".codex/config.toml", "model = \n", "line 1"),
        ("pi", ".pi", "a file where a folder belongs", "Not a directory"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_refused_and_nothing_changes(home, name, file, text, cause):
    put(home / file, text)
    before = tree(home)
    message = refusal("install", name)
    assert str(home / file) in message and cause in message
    assert tree(home) == before


def test_a_write_that_fails_takes_back_the_earlier_ones(home):
    draft = Draft()
    for path in (put(home / "old", "as it was"), home / "new", home / "folder/file"):
        draft.write(str(path), "changed")
    put(home / "folder", "a file is in the way")
    before = tree(home)
    with pytest.raises(CtxdError, match="nothing was changed"):
        draft.commit()
    assert tree(home) == before


def test_codex_trust_is_recorded_for_our_hooks_alone_and_said_so(home):
    put(home / ".codex/hooks.json", SETTINGS)
    config = put(home / ".codex/config.toml", 'model = "m" # mine\n')
    assert "trust in exactly these 5 hooks" in succeed("install", "codex")
    trusted = [key.partition(":")[2] for key in tomllib.loads(config.read_text())["hooks"]["state"]]
    assert trusted == [
        "session_start:0:0",
        "user_prompt_submit:0:0",
        "post_tool_use:0:0",
        "post_model_request:0:0",
        "stop:1:0",
    ]
    config.write_text(config.read_text() + "\n[projects.a]\ntrust_level = 'trusted'\n")
    succeed("uninstall", "codex")
    assert config.read_text() == "model = \"m\" # mine\n\n[projects.a]\ntrust_level = 'trusted'\n"


def test_claude_is_allowed_links_and_two_commands_and_gets_no_hook_before_a_tool(home):
    succeed("install", "claude")
    settings = json.loads((home / ".claude/settings.json").read_text())
    read = f"Read(/{home}/.local/state/ctxd/originals/{'[0-9a-f]' * 20})"
    assert settings["permissions"] == {"allow": [read, "Bash(ctxd get:*)", "Bash(ctxd search:*)"]}
    assert not {"PreToolUse", "PermissionRequest"} & set(settings["hooks"])


def test_paths_stay_text_in_a_hook_command(home, start_daemon):
    odd = """a b'c"$(touch ran)`touch ran`;$HOME"""
    daemon = start_daemon(name=odd)
    (home / odd / "ctxd").symlink_to(CTXD)
    subprocess.run([home / odd / "ctxd", "install", "claude", *daemon.flags], check=True)
    line = json.loads((home / ".claude/settings.json").read_text())["hooks"]["PostToolUse"][0]["hooks"][0]["command"]
    payload = (FIXTURES / "hooks" / "claude-PostToolUse-bash.json").read_bytes()
    done = subprocess.run(["/bin/sh", "-c", line], input=payload, capture_output=True, cwd=home, env={})
    assert b"/originals/" in done.stdout and not (home / "ran").exists()


def test_an_agents_own_variable_moves_its_folder(home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    succeed("install", "claude")
    assert (home / "work/settings.json").exists() and not (home / ".claude").exists()


def test_an_install_ends_with_one_line_on_what_is_left_to_do(home, start_daemon):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    left = succeed("install", "claude").splitlines()[-1]
    assert "remove disableAllHooks" in left and "start the daemon with `ctxd serve`" in left
    start_daemon()
    assert succeed("install", "codex").splitlines()[-1].startswith("next: restart codex;")


def test_an_install_says_when_a_model_could_not_run_ctxd(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    assert f"link {CTXD} into a folder" in succeed("install", "claude")
    (home / "ctxd").symlink_to(CTXD)
    assert "PATH" not in succeed("install", "claude")


@pytest.mark.parametrize("upgraded", [False, True])
def test_installs_of_the_first_release_are_upgraded_and_undone(home, upgraded):
    """The fixture is a home folder before and after `ctxd install` of 0.1.0, for every name. It is never remade."""
    before, after = json.loads(gzip.decompress((FIXTURES / "installs-0.1.0.json.gz").read_bytes()))

    def files():
        return {str(path.relative_to(home)): path.read_text() for path in home.rglob("*") if path.is_file()}

    def install_all():
        for name in NAMES:
            succeed("install", name)
        return {path: text for path, text in files().items() if "ctxd-installs" not in path}

    def uninstall_all():
        for name in NAMES:
            succeed("uninstall", name)
        assert files() == before

    for path, text in after.items():
        put(home / path, text.replace("/home/someone", str(home)))
    installed = upgraded and install_all()
    uninstall_all()
    assert not upgraded or installed == install_all()
