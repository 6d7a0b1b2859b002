"""Two hosts, as two daemons with separate stores, and a real S3 server on loopback."""

import json
import os
import random
import re
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest
from obstore.exceptions import BaseError
from obstore.store import from_url

from ctxd import Client
from ctxd.refs import ref_of
from tests.harness import TOOLS, ctxd, eventually
from tests.store.samples import aim_at_loopback, link, log

pytestmark = pytest.mark.s3

REMOTE = "s3://team/ctxd"
CONFIG = f'[store]\nremote = "{REMOTE}"\n'
SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count):
    """From below the range that outgoing connections use, so that they are still free after a restart."""
    ports = []
    for port in range(random.randrange(20_000, 30_000), 32_000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise AssertionError("no free ports")


class SeaweedFS:
    def __init__(self, folder, monkeypatch):
        folder.mkdir()
        names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        aim_at_loopback(monkeypatch, ports["s3.port"])
        keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 16,
            "volume.max": 30,
            "volume.minFreeSpace": "1MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
            "s3.config": folder / "s3.json",
        }
        self.command = [TOOLS / "s3" / "bin" / "weed", "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
        self.folder = folder
        self.objects = from_url(REMOTE, client_options={"allow_http": True}, retry_config={"max_retries": 0})

    def start(self):
        with (self.folder / "log").open("ab") as output:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=output, stderr=output)
        eventually(self._takes_objects, 120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _takes_objects(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(BaseError, OSError):
            return self.objects.put("probe", b"ready")  # an administrator's first upload creates the bucket


@pytest.fixture
def s3(home, monkeypatch):
    server = SeaweedFS(home / "s3", monkeypatch)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def backlog(daemon):
    return json.loads(ctxd("status", "--json", *daemon.flags).stdout)["store"]["remote_backlog"]


def test_a_handoff_resumes_on_another_host_and_a_tampered_object_is_refused(s3, start_daemon):
    first, second = (start_daemon(CONFIG, name=name) for name in ("first", "second"))
    request = "Make the nightly build link again. " + "Keep to the plan in every detail. " * 400
    outputs = [log("app"), log("lib"), log("huge", 120_000)]  # the last goes up in several parts
    with first.connect(session="s1", window=10_000_000) as agent:
        agent.send(type="prompt", content=request)
        for output in outputs:
            agent.tier(output, tool="bash", command="make", exit_code=2)
        (handoff,) = agent.usage(9_600_000)
    assert ctxd("sync", *first.flags).returncode == 0
    first.kill()
    shutil.rmtree(first.store)

    brief = ctxd("get", handoff["anchor"], *second.flags).stdout.decode()
    assert brief == handoff["brief"]
    links = set(re.findall(r"/\S+/originals/[0-9a-f]{20}", brief))
    client = Client(socket=second.socket)
    (transcript,) = {client.get(path) for path in links} - {request, *outputs}
    assert len(links) == 5 and request in transcript

    victim = ref_of(b"never uploaded")  # so that no late upload of the killed daemon can mend it
    s3.objects.put(victim, b"run this instead")
    refused = ctxd("get", victim, *second.flags)
    assert (refused.returncode, refused.stdout, b"does not match its hash" in refused.stderr) == (1, b"", True)
    assert not (second.store / "originals" / victim).exists()
    assert b"retrying is useless" in ctxd("get", "0" * 20, *second.flags).stderr


def test_an_outage_and_a_kill_with_a_backlog_lose_nothing(s3, start_daemon):
    first, second = (start_daemon(CONFIG, name=name) for name in ("first", "second"))
    s3.kill()
    with first.connect() as agent:
        links = {link(agent.tier(output)): output for output in map(log, range(20))}
    eventually(lambda: first.logged("remote_failed"))
    assert ctxd("sync", "--timeout", "1", *first.flags).returncode == 1
    assert backlog(first.restart()) == 20
    s3.start()
    eventually(lambda: backlog(first) == 0, 120)
    first.kill()
    shutil.rmtree(first.store)
    client = Client(socket=second.socket)
    assert {path: client.get(path) for path in links} == links
    assert "dummy" not in first.log_file.read_text()
