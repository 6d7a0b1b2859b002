"""Real agents: what becomes of a call that imitates one which a cut has changed."""

import pytest

from tests.agents.installs import succeed
from tests.agents.model import Step
from tests.agents.profiles import Claude, Codex, Gemini, Opencode, Pi
from tests.agents.test_making_room import TASK, assert_finished
from tests.agents.test_real_agents import with_check

pytestmark = pytest.mark.agent

STUB = "[ctxd: 135 lines set aside: ctxd get 3fa9c2e07b1d44a8c6f1]"


@pytest.mark.parametrize("kind", [Claude, Codex, Gemini, Opencode, Pi])
def test_the_request_after_a_copied_mark_says_so(kind, home, daemon):
    agent = with_check(kind(home))
    succeed("install", agent.name)
    run = agent.run([agent.shell(f"./check --content '{STUB}'")])
    assert run.requests[-1].text.count("holds the marker and not the text") == 1, run.output


def test_claude_takes_back_writes_without_their_content_and_refuses_a_copy_of_one(home, start_daemon):
    start_daemon("[history]\nmax_tokens = 70000")
    claude = Claude(home)
    succeed("install", "claude")
    files = [str(claude.project / f"{number}.txt") for number in range(13)]
    script = [Step("Write", {"file_path": path, "content": f"a line of {path[-6:]}\n" * 1000}) for path in files[1:]]
    script.append(Step("Write", {"file_path": files[0], "ctxd_removed": STUB}))
    options = ["--model", "claude-opus-5-6", "--allowedTools", "Write"]
    run = claude.run(script, *options, prompt=TASK, window=80_000)

    assert_finished(run, script)
    assert "was sent in full" in str(run.requests[-2].body) and not run.refused
    assert run.requests[-1].result.failed and not (claude.project / "0.txt").exists()
    resumed = claude.run([], *options, "--continue", prompt="And now?", window=80_000)
    assert_finished(resumed, [])
    assert "was sent in full" in str(resumed.requests[0].body)
