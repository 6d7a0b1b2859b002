"""Gemini CLI: command hooks."""

from ctxd.agents.agent import Agent, Hooks, Launcher, Saved, SetupWithSwitch
from ctxd.agents.gemini import authorship, clipping, requests
from ctxd.agents.gemini.stream import GeminiCli
from ctxd.formats.guides import Guides


def _hooks() -> Hooks:
    from ctxd.agents.gemini import hooks

    return hooks


def _setup() -> SetupWithSwitch:
    from ctxd.agents.gemini import setup

    return setup


def _saved() -> Saved:
    from ctxd.agents.gemini import saved

    return saved


def _launch() -> Launcher:
    from ctxd.agents.gemini import launch

    return launch


def _guides() -> Guides:
    from ctxd.agents.gemini import guides

    return guides


AGENT = Agent(
    name="gemini",
    title="Gemini CLI",
    command_hook="BeforeAgent",
    stream=GeminiCli,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_message=requests.FOLDER_IN_MESSAGE,
    clipping=clipping,
    hooks=_hooks,
    setup=_setup,
    saved=_saved,
    launch=_launch,
    guides=_guides,
)
