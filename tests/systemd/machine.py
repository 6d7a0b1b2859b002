"""The Debian machine of .ci/install-vm, under QEMU's software emulation and with no network card."""

import json
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from tests.harness import ROOT, TOOLS

IMAGES = TOOLS / "vm"
PATIENCE_S = 600  # emulation on a busy host is slow, and no check here is about speed

_KERNEL_FLAGS = (
    "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off panic=-1 "
    "systemd.default_timeout_start_sec=600 systemd.default_device_timeout_sec=600"
)


class Machine:
    def __init__(self, port):
        self._port = port
        self._replies = port.makefile("rb")
        assert json.loads(self._replies.readline()) == "ready"

    def attempt(self, script):
        """The exit code and output of a root shell."""
        self._port.sendall(json.dumps(script).encode() + b"\n")
        code, output = json.loads(self._replies.readline())
        return code, output.strip()

    def run(self, script):
        code, output = self.attempt(script)
        assert code == 0, f"{script}\n{output}"
        return output

    def until(self, script):
        """The output, once the script succeeds."""
        deadline = time.monotonic() + PATIENCE_S / 3
        while (result := self.attempt(script))[0]:
            assert time.monotonic() < deadline, f"{script}\n{result[1]}"
            time.sleep(0.5)
        return result[1]


def as_user(user, script):
    """With the environment of a login, but no session of its own."""
    variables = f"HOME=/home/{user} PATH=/usr/local/bin:/usr/bin XDG_RUNTIME_DIR=/run/user/$(id -u {user})"
    identity = f"setpriv --reuid {user} --regid {user} --init-groups"
    return f"{identity} env -i -C /home/{user} {variables} bash -ec {shlex.quote(script)}"


def over_ssh(user, script):
    """A real login, to the machine's own loopback."""
    options = "-q -i /opt/login-key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    return f"ssh {options} {user}@localhost {shlex.quote(script)}"


@contextmanager
def booted(folder):
    """The machine with this checkout in it. Its own disk is left as it was."""
    _pack_checkout(folder)
    ours, theirs = socket.socketpair()
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64", "-m", "1024", "-nic", "none", "-no-reboot"),
        *("-display", "none", "-monitor", "none", "-kernel", IMAGES / "vmlinuz", "-append", _KERNEL_FLAGS),
        *("-drive", f"file={IMAGES}/root.img,format=raw,if=none,id=root,snapshot=on"),
        *("-device", "nvme,drive=root,serial=1"),  # the only NVMe disk: two would race for the name nvme0n1
        *("-drive", f"file={folder}/checkout.img,format=raw,if=virtio,cache=unsafe"),
        *("-serial", f"file:{folder}/console.log"),
        *("-chardev", f"socket,id=guest,fd={theirs.fileno()}", "-serial", "chardev:guest"),
    ]
    with ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL) as qemu:
        theirs.close()
        ours.settimeout(PATIENCE_S)
        try:
            yield Machine(ours)
        finally:
            qemu.kill()


def _pack_checkout(folder):
    files = folder / "checkout"
    for name in ("ctxd", "systemd"):
        shutil.copytree(ROOT / name, files / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(Path(__file__).with_name("guest.py"), files)
    subprocess.run(["chmod", "-R", "a+rwX", files], check=True)  # so that any user's Python can cache its bytecode
    make = ["mke2fs", "-q", "-t", "ext4", "-L", "checkout", "-d", files, folder / "checkout.img", "64M"]
    subprocess.run(make, check=True, stdout=subprocess.DEVNULL)
