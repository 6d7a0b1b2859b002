"""An agent's folder and its entry in the table agree, and the commands offer what the table holds."""

import subprocess
import sys
from inspect import iscoroutinefunction
from pathlib import Path
from typing import get_origin, get_type_hints

import pytest

from ctxd import agents
from ctxd.agents import AGENTS, HOOKED, INSTALLABLE, REPLAYABLE, WRAPPABLE, agent, loaders
from ctxd.cli.dispatch import parser_for
from ctxd.formats.guides import Guides

FOLDER = Path(agents.__file__).parent
PROTOCOLS = {
    "hooks": [agent.Hooks],
    "setup": [agent.Setup, agent.SetupWithSwitch, agent.SetupWithPermissions],
    "saved": [agent.Saved, agent.SavedInDatabase],
    "launch": [agent.Launcher],
    "guides": [Guides],
}
ON_DEMAND = (*PROTOCOLS, "convention")


def test_each_folder_is_in_the_table_once():
    assert sorted(each.name for each in AGENTS) == sorted(file.parent.name for file in FOLDER.glob("*/__init__.py"))


@pytest.mark.parametrize("part", ON_DEMAND)
def test_the_table_loads_the_modules_that_the_folders_have(part):
    in_folders = {f"ctxd.agents.{file.parent.name}.{part}" for file in FOLDER.glob(f"*/{part}.py")}
    assert in_folders and {load().__name__ for load in loaders(part).values()} == in_folders


@pytest.mark.parametrize(("part", "name"), [(part, name) for part in PROTOCOLS for name in loaders(part)])
def test_a_module_has_the_functions_of_its_protocol(part, name):
    """mypy cannot follow an import by name."""
    module, (required, *optional) = loaders(part)[name](), PROTOCOLS[part]
    for protocol in [required, *(each for each in optional if isinstance(module, each))]:
        for key in (key for key in vars(protocol) if not key.startswith("_")):
            wanted, given = getattr(protocol, key), getattr(module, key)
            wanted_types, given_types = (get_type_hints(each, localns=vars(module)) for each in (wanted, given))
            wanted_result, result = wanted_types.pop("return"), given_types.pop("return")
            assert list(given_types.items()) == list(wanted_types.items())
            assert iscoroutinefunction(given) == iscoroutinefunction(wanted)
            assert result == wanted_result or issubclass(get_origin(result), get_origin(wanted_result))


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
