import http.server
import os
import sys
import threading
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest

from ctxd.config import StoreSettings
from ctxd.errors import ConfigError, MissingOriginal, StoreError
from ctxd.refs import ref_of
from ctxd.store import copier, maintenance, remote
from tests.store.samples import BLOCK_MB, age, aim_at_loopback, finish, kilobyte, on_disk


@pytest.fixture
def bucket(home):
    return home / "the bucket"


@pytest.fixture
def host(open_store, bucket):
    return lambda name="store", **settings: open_store(name, remote=f"file://{bucket}", **settings)


def test_a_ref_or_a_path_opens_on_another_host_and_is_kept_there(host, bucket):
    one, two = host("one"), host("two")
    ref = one.put(b"travels")
    assert one.stats().remote_backlog == 1
    finish(one.copy_to_remote)
    finish(two.copy_to_remote)
    assert one.stats().remote_backlog == 0
    assert two.read(f"/home/far/.local/state/ctxd/originals/{ref}") == b"travels"
    (bucket / ref).unlink()
    assert two.read(ref) == b"travels"
    with pytest.raises(MissingOriginal, match=r"the bucket.*useless"):
        two.read("0" * 20)


def test_a_tampered_object_is_refused_and_not_kept(host, bucket):
    one, two = host("one"), host("two")
    ref = one.put(b"honest")
    finish(one.copy_to_remote)
    (bucket / ref).write_bytes(b"forged")
    with pytest.raises(StoreError, match="does not match its hash"):
        two.read(ref)
    assert not os.path.exists(two.path(ref))


def test_a_remote_set_or_changed_later_gets_what_is_already_stored(store, home):
    refs = {store.put(kilobyte(n)) for n in range(40)}
    assert not store.copy_to_remote()
    for name in ("first", "second"):
        store.settings = msgspec.structs.replace(store.settings, remote=f"file://{home / name}")
        assert store.stats().remote_backlog == 40
        finish(store.copy_to_remote)
        assert set(os.listdir(home / name)) == refs


def test_an_outage_is_told_once_backs_off_and_ends_by_itself(host, bucket, reports, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(copier.time, "monotonic", lambda: now[0])
    bucket.write_text("in the way")
    store = host()
    ref = store.put(b"waits")
    for _ in range(3):
        now[0] += copier.MAX_BACKOFF_S
        finish(store.copy_to_remote)
    bucket.unlink()
    assert not store.copy_to_remote()
    now[0] += copier.MAX_BACKOFF_S
    finish(store.copy_to_remote)
    assert os.listdir(bucket) == [ref]
    assert [event for event, _ in reports] == ["remote_failed", "remote_recovered"]


def test_what_is_not_copied_is_evicted_last_and_never_for_age(host, reports):
    store = host(max_mb=2 * BLOCK_MB)
    copied = store.put(kilobyte(0))
    finish(store.copy_to_remote)
    waiting = store.put(kilobyte(1))
    store.touch([copied])
    newest = store.put(kilobyte(2))
    age(store, days=15)
    finish(store.maintain)
    assert on_disk(store) == {waiting, newest}
    store.put(kilobyte(3))
    assert [fields["uncopied"] for _, fields in reports] == [0, 1]


def test_an_original_still_in_use_outlives_the_lifecycle_rule(host, bucket):
    store = host()
    ref = store.put(b"in use")
    finish(store.copy_to_remote)
    assert (store.touch([ref]), store.stats().remote_backlog) == ({ref}, 0)
    (bucket / ref).unlink()
    age(store, days=2)
    store.put(b"in use")
    finish(store.copy_to_remote)
    assert (bucket / ref).read_bytes() == b"in use"


def test_damage_never_travels_and_the_remote_mends_it(host, bucket):
    store = host()
    copied = store.put(b"copied")
    finish(store.copy_to_remote)
    waiting, gone = store.put(b"waiting"), store.put(b"gone")
    for ref in (copied, waiting):
        Path(store.path(ref)).write_bytes(b"rot")
    os.unlink(store.path(gone))
    finish(store.copy_to_remote)
    assert (os.listdir(bucket), store.stats().remote_backlog) == ([copied], 0)
    assert maintenance.verify(store, lambda *_: None).restored == [copied]
    assert Path(store.path(copied)).read_bytes() == b"copied"


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(ConfigError, match="`remote` extra"):
        remote.check_available(StoreSettings(remote="s3://bucket"))


class Refusing(http.server.BaseHTTPRequestHandler):
    """Quotes the request's headers back, as S3 does when a signature is wrong."""

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = f"<Error><Code>SignatureDoesNotMatch</Code><Request>{self.headers}</Request></Error>".encode()
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT


def test_a_refusal_is_named_without_repeating_any_secret(open_store, reports, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        aim_at_loopback(monkeypatch, server.server_port)
        monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy-token")
        store = open_store(remote="s3://bucket/prefix")
        store.put(b"refused")
        finish(store.copy_to_remote)
        with pytest.raises(StoreError) as caught:
            store.read("0" * 20)
        server.shutdown()
    assert reports == [("remote_failed", {"reason": "cannot copy to s3://bucket/prefix: 403 SignatureDoesNotMatch"})]
    assert str(caught.value) == "cannot read from s3://bucket/prefix: 403 SignatureDoesNotMatch"


def test_copies_in_a_folder_are_private_whatever_the_umask(host, bucket):
    store, umask = host(), os.umask(0)
    try:
        ref = store.put(b"a secret")
        finish(store.copy_to_remote)
    finally:
        os.umask(umask)
    assert (bucket.stat().st_mode & 0o777, (bucket / ref).stat().st_mode & 0o777) == (0o700, 0o600)


class Overloaded(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.refusals -= 1
        refused = self.server.refusals >= 0
        body = b"<Error><Code>SlowDown</Code></Error>" if refused else b"wanted"
        self.send_response(503 if refused else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        self.wfile.write(body)


def test_a_read_outlasts_a_503_and_names_one_that_stays(open_store, monkeypatch):
    monkeypatch.setitem(remote._QUICK_RETRIES, "retry_timeout", timedelta(minutes=1))
    with http.server.HTTPServer(("127.0.0.1", 0), Overloaded) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        aim_at_loopback(monkeypatch, server.server_port)
        store = open_store(remote="s3://bucket")
        server.refusals = 5
        with pytest.raises(StoreError, match="503 SlowDown"):
            store.read(ref_of(b"wanted"))
        assert server.refusals == 1
        assert store.read(ref_of(b"wanted")) == b"wanted"
        server.shutdown()
