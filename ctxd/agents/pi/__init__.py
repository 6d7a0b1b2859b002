"""pi: one extension file."""

from ctxd.agents.agent import Agent, Hooks, Launcher, Saved, Setup
from ctxd.agents.pi import authorship, requests
from ctxd.agents.pi.stream import Pi
from ctxd.formats.guides import Guides


def _hooks() -> Hooks:
    from ctxd.agents.pi import hooks

    return hooks


def _setup() -> Setup:
    from ctxd.agents.pi import setup

    return setup


def _saved() -> Saved:
    from ctxd.agents.pi import saved

    return saved


def _launch() -> Launcher:
    from ctxd.agents.pi import launch

    return launch


def _guides() -> Guides:
    from ctxd.agents.pi import guides

    return guides


AGENT = Agent(
    name="pi",
    title="pi",
    stream=Pi,
    inserts=authorship.INSERTS,
    speaker=requests.speaker,
    folder_in_instructions=requests.FOLDER_IN_INSTRUCTIONS,
    hooks=_hooks,
    setup=_setup,
    saved=_saved,
    launch=_launch,
    guides=_guides,
)
