"""What an install writes where no systemd answers, and what the daemon tells the journal."""

import os
import subprocess

from tests.harness import CTXD, ctxd, eventually


def unit(folder, name):
    return (folder / "systemd" / "user" / name).read_text()


def test_the_shells_settings_are_written_into_the_service_but_not_its_off_switch(home, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "settings"))
    monkeypatch.setenv("CONTEXT_MODE_DIR", "my 100% store")
    monkeypatch.setenv("CONTEXT_MODE_DISABLED", "1")
    said = ctxd("install", "systemd", cwd=home).stdout.decode()
    service = unit(home / "settings", "ctxd.service")
    assert f'\nEnvironment="CONTEXT_MODE_DIR={home}/my 100%% store"\n' in service
    assert f"\nEnvironmentFile=-{home}/settings/ctxd/environment\n" in service
    assert "CONTEXT_MODE_DISABLED" not in service
    assert f"{home}/settings/systemd/user/ctxd.socket" in said.partition("next: ")[2]


def test_with_no_runtime_folder_the_socket_is_still_where_a_login_will_look(home, monkeypatch):
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    ctxd("install", "systemd")
    assert "\nListenStream=%t/ctxd/ctxd.sock\n" in unit(home / ".config", "ctxd.socket")


def test_lines_get_a_priority_only_on_the_journals_own_stream(home):
    def first_line(name, is_journal):
        with (home / name).open("wb") as log:
            stream = os.fstat(log.fileno())
            env = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino if is_journal else 0}"}
            with subprocess.Popen([CTXD, "serve"], stderr=log, env=env) as daemon:
                try:
                    return eventually((home / name).read_text, 60)
                finally:
                    daemon.kill()

    assert first_line("journal", True).startswith('<6>{"event":"started"')
    assert first_line("file", False).startswith('{"event":"started"')
