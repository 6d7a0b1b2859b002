"""Codex CLI: command hooks."""

from ctxd.agents.agent import Agent, Hooks, Launcher, Saved, SetupWithSwitch
from ctxd.agents.codex import authorship, requests
from ctxd.agents.codex.stream import Codex
from ctxd.formats.guides import Guides


def _hooks() -> Hooks:
    from ctxd.agents.codex import hooks

    return hooks


def _setup() -> SetupWithSwitch:
    from ctxd.agents.codex import setup

    return setup


def _saved() -> Saved:
    from ctxd.agents.codex import saved

    return saved


def _launch() -> Launcher:
    from ctxd.agents.codex import launch

    return launch


def _guides() -> Guides:
    from ctxd.agents.codex import guides

    return guides


AGENT = Agent(
    name="codex",
    title="Codex",
    command_hook="UserPromptSubmit",
    stream=Codex,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_message=requests.FOLDER_IN_MESSAGE,
    hooks=_hooks,
    setup=_setup,
    saved=_saved,
    launch=_launch,
    guides=_guides,
)
