"""Each of tests/fixtures/store-v* was written by ctxd in that format. Later versions must open it, so it is never
regenerated.
"""

import json
import re
import shutil
import tarfile

from ctxd.transcript import form
from tests.cuts.loop import OnSocket
from tests.harness import FIXTURES, ctxd, jsonl
from tests.store.samples import link

REPLACEMENT = (FIXTURES / "store-v1-replacement.txt").read_text()
CUT = (FIXTURES / "store-v2-cut.json").read_text()  # a request, and what was sent for it


def test_a_store_of_the_first_format_keeps_its_originals_replacements_and_sessions(start_daemon, home):
    store, ref = shutil.copytree(FIXTURES / "store-v1", home / "store"), link(REPLACEMENT).name
    original = (store / "originals" / ref).read_text()
    daemon = start_daemon("[store]\nmax_age_days = 100000\n", store=store)

    assert ctxd("get", ref, *daemon.flags).stdout.decode() == original
    assert f"{ref}:61: [bash] error".encode() in ctxd("search", "link", "--session", "s1", *daemon.flags).stdout
    with daemon.connect(session="s1") as agent:
        assert agent.tier(original, id="call-1") == REPLACEMENT
        assert agent.usage(81_000) == []  # it has been warned, at 80,000 of 100,000
        (handoff,) = agent.usage(96_000)
    assert "Make the app link again." in handoff["brief"]
    assert ctxd("fsck", *daemon.flags).returncode == 0
    assert not daemon.logged("index_rebuilt")


def test_a_store_of_the_second_format_keeps_its_cuts_ledgers_and_limits(start_daemon, home):
    store, cut = shutil.copytree(FIXTURES / "store-v2", home / "store"), json.loads(CUT)
    assert b"removed: 0" in ctxd("gc", "--store", store).stdout  # it remembers max_age_days = 100000
    daemon = start_daemon(store=store)

    assert OnSocket(daemon).fit("s2", 100_000, cut["request"]) == (cut["sent"], [])
    for ref in set(re.findall(r"\b[0-9a-f]{20}\b", json.dumps(cut["sent"]))):
        assert ctxd("get", ref, "--all", *daemon.flags).stdout == (store / "originals" / ref).read_bytes()
    (report,) = json.loads(ctxd("report", "s2", "--json", *daemon.flags).stdout)["sessions"]
    assert report["cuts"] and report["bytes_after"] < report["bytes_before"]
    assert b"failed to link" in ctxd("search", "link", "--session", "s2", *daemon.flags).stdout
    assert ctxd("fsck", *daemon.flags).returncode == 0
    assert not daemon.logged("index_rebuilt")


def test_a_store_of_the_third_format_keeps_its_projects_and_what_was_forgotten(start_daemon, home):
    def get(ref, **fields):
        reply = json.loads(daemon.exchange(jsonl({"type": "ctxd.get", "ref": ref, **fields})))
        return reply.get("text") or reply["message"]

    store = shutil.copytree(FIXTURES / "store-v3", home / "store")
    daemon = start_daemon(store=store)

    assert get("bcd3", cwd="/src/shop").endswith("error: app failed to link\n")
    assert get("bcd3", cwd="/src/blog").startswith("no original")
    assert get("b2926cca295837108190").endswith("ctxd get d87ca0f4584932c6c12d")
    assert get("d87c", session="s3").endswith("key: [forgotten]\n")
    assert b"Make the app link again." in ctxd("handoff", "s3", *daemon.flags).stdout
    assert ctxd("fsck", *daemon.flags).returncode == 0
    assert not daemon.logged("index_rebuilt")


def test_the_second_formats_cuts_are_repeated_in_every_api_and_their_chains_of_transcripts_open(start_daemon, home):
    """Each of six APIs has three cuts in a row, with each request as it came and as it was sent."""
    with tarfile.open(FIXTURES / "store-v2-chains.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (home / member.name).parent.mkdir(parents=True, exist_ok=True)
            (home / member.name).write_bytes(archive.extractfile(member).read())
    originals = {file.name: file.read_bytes() for file in (home / "store" / "originals").iterdir()}
    daemon = start_daemon("[store]\nmax_age_days = 100000\n", store=home / "store")

    for session, cuts in json.loads((home / "cuts.json").read_text()).items():
        chain = [re.search(r"Transcript: \S+/(\w{20})", json.dumps(cut["sent"]))[1] for cut in cuts]
        for ref in chain:  # two APIs may share one
            (home / "store" / "originals" / ref).write_bytes(originals[ref])
        for is_evicted in (False, True):
            for cut in reversed(cuts):
                sent, told = OnSocket(daemon).fit(session, 100_000, cut["request"])
                assert (json.dumps(sent), told) == (json.dumps(cut["sent"]), [])
            pieces = [ctxd("get", ref, "--all", *daemon.flags).stdout for ref in chain[:: 2 if is_evicted else 1]]
            if not is_evicted:
                assert pieces == [originals[ref] for ref in chain] and chain[1].encode() in pieces[2]
                for ref in chain:
                    (home / "store" / "originals" / ref).unlink()
        said = [each.text for ref in chain for each in form.read(originals[ref].decode()) if each.kind == "model"]
        assert said and all(text.strip().encode() in pieces[-1] for text in said)
