"""Claude Code: command hooks, and a plugin module for the results that they cannot replace."""

from ctxd.agents.agent import Agent, Hooks, Launcher, Saved, SetupWithSwitch
from ctxd.agents.claude import authorship, requests
from ctxd.agents.claude.stream import ClaudeCode
from ctxd.formats.guides import Guides


def _hooks() -> Hooks:
    from ctxd.agents.claude import hooks

    return hooks


def _setup() -> SetupWithSwitch:
    from ctxd.agents.claude import setup

    return setup


def _saved() -> Saved:
    from ctxd.agents.claude import saved

    return saved


def _launch() -> Launcher:
    from ctxd.agents.claude import launch

    return launch


def _guides() -> Guides:
    from ctxd.agents.claude import guides

    return guides


AGENT = Agent(
    name="claude",
    title="Claude Code",
    stream=ClaudeCode,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_instructions=requests.FOLDER_IN_INSTRUCTIONS,
    folder_in_message=requests.FOLDER_IN_MESSAGE,
    hooks=_hooks,
    setup=_setup,
    saved=_saved,
    launch=_launch,
    guides=_guides,
)
