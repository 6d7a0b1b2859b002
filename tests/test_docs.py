"""Runs the manual's examples. In a `console` block, `$ ` starts a command, and `...` in its output is any text."""

import doctest
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ctxd.cli.dispatch import COMMANDS, parser_for
from ctxd.config_sources import Sources
from tests.harness import CTXD, FIXTURES, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()))
    ]


@pytest.mark.parametrize("block", blocks("console"))
def test_a_console_example_prints_what_it_shows(daemon, home, block):
    if missing := [tool for tool in ("jq", "socat") if f"| {tool} " in block and not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is not installed")
    (home / "docs").symlink_to(ROOT / "docs")
    # A replay's sizes count its links, which hold the path of its scratch store.
    env = os.environ | {"PATH": f"{Path(CTXD).parent}:{os.environ['PATH']}", "TMPDIR": "/tmp"}
    for step in re.split(r"(?m)^\$ ", block)[1:]:
        command, _, shown = step.partition("\n")
        ran = subprocess.run(["bash", "-c", f"exec 2>&1; {command}"], cwd=home, env=env, capture_output=True, text=True)
        assert doctest.OutputChecker().check_output(shown, ran.stdout, doctest.ELLIPSIS), ran.stdout


@pytest.mark.parametrize("block", blocks("toml"))
def test_a_config_example_is_good_and_changes_something(block):
    assert Sources().build(block.encode()) != Sources().build(b"")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_commands_and_flags_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    for name, rest in re.findall(r"(?m)(?:`|^\$ |\| )ctxd ([a-z]+)([^`|\n]*)", text):
        if name in COMMANDS:
            for flag in re.findall(r"--[a-z-]+", rest.partition(" -- ")[0]):
                assert flag in parser_for(name).format_help(), (name, flag)


def test_every_public_name_is_in_the_manual():
    manual = " ".join(page.read_text() for page in [*PAGES, ROOT / "config.toml"])
    names = set(re.findall(r"\w+", (FIXTURES / "public-surface.txt").read_text()))
    labels = {"__init__", "async", "keyword", "required", "gauge", "counter", "metric"}  # that file's own words
    assert not names - labels - set(re.findall(r"\w+", manual))


def test_every_module_that_the_architecture_names_exists():
    modules = [path.as_posix() for path in (ROOT / "ctxd").rglob("*")]
    for name in re.findall(r"`(?!tests/|ctxd/)([\w/]+(?:\.py|\.js|/))`", (ROOT / "docs/architecture.md").read_text()):
        assert any(module.endswith("/" + name.rstrip("/")) for module in modules), name
