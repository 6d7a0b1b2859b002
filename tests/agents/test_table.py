"""An agent's folder and its entry in the table agree, and the commands offer what the table holds."""

import subprocess
import sys
from pathlib import Path

import pytest

from ctxd import agents
from ctxd.agents import AGENTS, HOOKED, INSTALLABLE, REPLAYABLE, WRAPPABLE
from ctxd.cli.dispatch import parser_for

FOLDER = Path(agents.__file__).parent
ON_DEMAND = ("hooks", "setup", "saved", "launch", "guides")


def test_each_folder_is_in_the_table_once():
    assert sorted(agent.name for agent in AGENTS) == sorted(file.parent.name for file in FOLDER.glob("*/__init__.py"))


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_an_entry_loads_the_modules_that_its_folder_has(agent):
    loaded = [load().__name__ for part in ON_DEMAND if (load := getattr(agent, part))]
    in_folder = [part for part in ON_DEMAND if (FOLDER / agent.name / f"{part}.py").exists()]
    assert loaded == [f"ctxd.agents.{agent.name}.{part}" for part in in_folder]


@pytest.mark.parametrize(
    ("command", "offered"), [("hook", HOOKED), ("install", INSTALLABLE), ("replay", REPLAYABLE), ("wrap", WRAPPABLE)]
)
def test_a_command_offers_only_the_agents_that_it_can_serve(command, offered):
    text = " ".join(parser_for(command).format_help().split())
    assert ", ".join(offered) in text and "codex" in offered and "cline" not in text


def test_the_table_imports_none_of_the_modules_that_are_loaded_on_demand():
    program = "import sys, ctxd.agents; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    parts = {module.rpartition(".")[2] for module in modules if module.startswith("ctxd.agents.")}
    assert "stream" in parts and parts.isdisjoint(ON_DEMAND) and "ctxd.tiers" not in modules
