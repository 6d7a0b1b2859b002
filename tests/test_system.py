"""The branches for other systems, as far as Linux can run them."""

import os
import socket
import sys

import pytest

from ctxd import system


@pytest.mark.parametrize("platform", [sys.platform, "elsewhere"])
def test_a_socket_may_have_a_path_longer_than_an_address(home, monkeypatch, platform):
    (folder := home / ("deep" * 40)).mkdir()
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
        with monkeypatch.context() as patched:
            patched.setattr(sys, "platform", platform)
            system.attach(listener, str(folder / "ctxd.sock"), bind=True)
            listener.listen()
            system.attach(client, str(folder / "ctxd.sock"))
        assert system.peer_uid(client) == os.geteuid()
    assert (folder / "ctxd.sock").is_socket()


def test_without_syncfs_every_file_is_synced(home, monkeypatch):
    paths, synced = [home / str(n) for n in range(20)], []
    for path in paths:
        path.touch()
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "elsewhere")
        patched.setattr(os, "fsync", lambda file: synced.append(file.name))
        system.sync_files([str(path) for path in paths])
    assert sorted(synced) == sorted(map(str, paths))
