"""`ctxd run` in Codex's default sandbox, where nothing can be sent on a socket and the home folder is read-only."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.agents.profiles import Codex
from tests.samples import NEEDLE, link_in, log_of

pytestmark = pytest.mark.agent


@pytest.fixture
def codex():
    home = Path(tempfile.mkdtemp(prefix="ctxd-", dir="/var/tmp"))  # the sandbox leaves /tmp writable
    codex = Codex(home)
    (codex.project / "log").write_text(log_of())
    (codex.project / "build").write_text("cat log; exit 3")
    yield codex
    shutil.rmtree(home)


def test_run_uses_the_usual_store_if_the_sandbox_allows_it(codex):
    (store := codex.home / ".local" / "state" / "ctxd").mkdir(parents=True)
    allowed = f'sandbox_workspace_write.writable_roots=["{store}"]'
    run = codex.run([codex.shell("ctxd run -- sh build")], "-s", "workspace-write", "-c", allowed)
    assert link_in(run.requests[-1].result.text).is_relative_to(store)


def test_run_shortens_an_output_whose_link_opens_in_the_next_command(codex):
    def by_path(request):
        return codex.shell(f"cmp log {link_in(request.result.text)} && echo same")

    def by_ref(request):
        ref = re.search(r"/originals/(\w+)", request.results[0].text)[1]
        return codex.shell(f"ctxd get {ref} --all | cmp log && echo same")

    script = [codex.shell("ctxd run -- sh build"), by_path, by_ref]
    run = codex.run(script, "-s", "workspace-write")
    summary, *followed = (result.text for result in run.requests[-1].results)
    assert NEEDLE in summary and "exited with code 3" in summary, summary
    assert len(summary) < len(log_of()) / 4
    assert [text.split()[-1] for text in followed] == ["same", "same"]
    assert not (codex.home / ".local" / "state" / "ctxd").exists()
