"""Installing into a scratch HOME."""

import gzip
import json

from tests.harness import CTXD, FIXTURES, ctxd


def forget_agent_homes(monkeypatch):
    """These would lead an installer out of the scratch HOME."""
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(variable, raising=False)


def lay_out_release(release, home, agents):
    """Writes the files of that release's installs, and gives the home's files from before them."""
    before, after = json.loads(gzip.decompress((FIXTURES / f"installs-{release}.json.gz").read_bytes()))
    for path, text in after.items():
        if any(agent in path for agent in agents):
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(text.replace("/home/someone", str(home)).replace("/usr/local/bin/ctxd", CTXD))
    return before


def succeed(*args):
    done = ctxd(*args)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout.decode()
